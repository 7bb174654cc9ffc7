"""Backgrounds with a part whose heavy events run out before the light ones do."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from mixinfer.cuts.tallies import Tally, tally_background
from mixinfer.samples import SIGNAL, Sample
from mixinfer.support.validation import Array
from mixinfer.templates import merging, tails
from mixinfer.templates.groups import weight_groups
from mixinfer.templates.posteriors import RISK_LEVEL
from mixinfer.templates.simulation import SortedChannel

MARGIN = 0.8  # of the risk that a bin can bear, so that the binned model accepts the cut too


def with_heavy_parts(
    signal: Sample, backgrounds: Mapping[str, Sample], thresholds: Array, fewest: float, seed: int
) -> tuple[Tally, Tally, Array] | None:
    """The background's tallies, and the thresholds that its heavy parts allow; None if it has no such parts.

    Where fewer than `fewest` events of a heavy part pass, its fitted tail stands in for them, if that is small.
    """
    if len(backgrounds) == 1 and all(weight_groups(each.weights) is None for each in backgrounds.values()):
        return None
    channel = SortedChannel({SIGNAL: signal} | {f"background {name}": each for name, each in backgrounds.items()})
    fine = channel.sums(edges := channel.fine_edges(channel.default_thresholds()))
    if not (tier := merging.tiers(fine.parts)).any():
        return None
    light = np.hstack([(each.scores, each.weights) for each, k in zip(channel.parts, tier, strict=True) if not k])
    rng = np.random.default_rng(seed)
    whole, folds = tally_background(light[0], light[1], thresholds, rng)
    bearable, allowed = MARGIN * merging.bearable_risk(whole.weight), np.ones(len(thresholds), dtype=bool)
    for index in np.flatnonzero(tier).tolist():
        part, sums = channel.parts[index], fine.parts[index]
        own, own_folds = tally_background(part.scores, part.weights, thresholds, rng)
        tail = tails.fit_tail(sums, tails.positions(fine), index)
        above = np.quantile(tail.above(np.arange(tail.start, len(fine))), [0.5, RISK_LEVEL], axis=0)
        # The yield above the edge just below each threshold; the edges are close enough for that.
        median, high = above[:, (np.searchsorted(edges, thresholds, "right") - tail.start).clip(0)]
        sparse = ~own.holds(min(fewest, sums.sizes.sum() / sums.weight / 2)) & (thresholds >= edges[tail.start - 1])
        allowed &= ~sparse | (high - median <= bearable)
        whole += own.replaced(sparse, median, (high - median) ** 2)
        folds += own_folds.replaced(sparse, median, (high - median) ** 2)
    return whole, folds, allowed
