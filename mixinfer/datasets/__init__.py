"""Simulated experiments whose right answers are known."""
