"""Classifiers that reduce each event to one score."""
