"""Counting above one threshold: Feldman-Cousins limits and the best cut."""

from mixinfer.cuts.cut import Cut
from mixinfer.cuts.intervals import average_upper_limit, feldman_cousins
from mixinfer.cuts.search import optimize_cut

__all__ = ["Cut", "average_upper_limit", "feldman_cousins", "optimize_cut"]
