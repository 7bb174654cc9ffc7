"""Counting above one threshold: Feldman-Cousins limits and the best cut."""

from mixinfer.cuts.intervals import average_upper_limit, feldman_cousins

__all__ = ["average_upper_limit", "feldman_cousins"]
