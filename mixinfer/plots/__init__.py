"""Figures from frozen results, drawn on the caller's axes."""
