"""The weight above each candidate threshold, in random folds, for about the cost of sorting."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixinfer.samples import Sample
from mixinfer.samples.ordering import ascending, typical_sizes
from mixinfer.support.validation import Array
from mixinfer.templates.sums import ratio

FOLDS = 20  # each repeat of the search keeps 95% of the events, and so has nearly the optimism of the whole
# Thresholds this close in rank give an MRF within 0.2% of the best of all.
EVEN_STEPS = 1000
TAIL_STEP = 1.02  # among the highest events, where even steps would skip most of what passes
TOP_EVENTS = 20_000  # where more pass, their own Σw² is trusted


@dataclass(frozen=True)
class Tally:
    """Σw and Σw² at or above each threshold (last axis), from the tightest to the loosest."""

    weight: Array
    variance: Array
    typical_effective_events: Array

    @cached_property
    def effective_events(self) -> Array:
        """How many unweighted events would be as precise; none where the weight is not positive."""
        own = np.maximum(self.weight, 0) ** 2 / np.maximum(self.variance, np.finfo(float).tiny)
        return np.minimum(own, self.typical_effective_events)

    def holds(self, effective_events: float) -> Array:
        """Where at least that many effective events pass, up to rounding."""
        return self.effective_events >= effective_events * (1 - 1e-9)

    def __add__(self, other: Tally) -> Tally:
        """That of two independent samples, each with its more cautious variance."""
        variance = sum(
            np.maximum(each.variance, ratio(each.weight**2, each.typical_effective_events)) for each in (self, other)
        )
        return Tally(self.weight + other.weight, np.asarray(variance), np.array(np.inf))

    def replaced(self, where: Array, weight: Array, variance: Array) -> Tally:
        parts = (weight, self.weight), (variance, self.variance), (np.inf, self.typical_effective_events)
        return Tally(*(np.where(where, new, old) for new, old in parts))


class Ranking:
    """Scores in ascending `order`. Samples that are the same rows with two weights can share one."""

    def __init__(self, scores: Array) -> None:
        self.order, self.ascending = ascending(scores)

    def tallies(self, thresholds: Array, folds: Array, *weightings: Array) -> list[tuple[Tally, Tally]]:
        """For each set of weights, the tally of all events and one with each fold left out in turn."""
        passing = len(self.order) - np.searchsorted(self.ascending, thresholds)
        sizes = np.diff(passing, prepend=0, append=len(self.order))  # the last is of events that pass none
        first_passed = np.empty(len(self.order), dtype=np.uint16)
        first_passed[self.order] = np.repeat(np.arange(len(sizes), dtype=np.uint16)[::-1], sizes[::-1])
        cells = np.multiply(first_passed, FOLDS, dtype=np.intp)
        cells += folds[: len(cells)]
        results = []
        for weights in weightings:
            whole, rest = [], []
            for power, values in enumerate((weights, weights**2), start=1):
                by_fold = np.bincount(cells, values, len(sizes) * FOLDS).reshape(-1, FOLDS)[:-1].T
                between = by_fold.sum(axis=0)
                whole.append(between.cumsum())
                rest.append((between - by_fold).cumsum(axis=1) * (FOLDS / (FOLDS - 1)) ** power)
            typical = _typical_effective_events(weights[self.order[::-1][:TOP_EVENTS]], passing)
            results.append((Tally(whole[0], whole[1], typical), Tally(rest[0], rest[1], typical)))
        return results


def tally_samples(signal: Sample, background: Sample, seed: int) -> tuple[Array, list[tuple[Tally, Tally]]]:
    """Thresholds from the tightest to the loosest, and the signal's and the background's tallies."""
    # One draw for both samples, so that a row with two weights is left out whole.
    folds = np.random.default_rng(seed).integers(FOLDS, size=max(len(signal), len(background)), dtype=np.uint16)
    ranking = Ranking(signal.scores)
    if np.array_equal(signal.scores, background.scores):
        thresholds = _candidates(ranking.ascending, ranking.ascending)
        return thresholds, ranking.tallies(thresholds, folds, signal.weights, background.weights)
    other = Ranking(background.scores)
    thresholds = _candidates(ranking.ascending, other.ascending)
    tallies = ranking.tallies(thresholds, folds, signal.weights)
    return thresholds, tallies + other.tallies(thresholds, folds, background.weights)


def tally_background(scores: Array, weights: Array, thresholds: Array, rng: np.random.Generator) -> tuple[Tally, Tally]:
    """The tallies of further events, at thresholds that are already chosen."""
    folds = rng.integers(FOLDS, size=len(scores), dtype=np.uint16)
    return Ranking(scores).tallies(thresholds, folds, weights)[0]


def _typical_effective_events(top_weights: Array, passing: Array) -> Array:
    """How many effective events pass, if their weights scatter as they do among neighbours in score.

    The passing events' own Σw² looks best just when they happen to lack the rare large weights.
    """
    sizes = np.maximum(np.abs(top_weights) / np.abs(top_weights).max(), 1e-100)
    smooth = typical_sizes(sizes)
    # Weighted, or else the steep fall of importance weights in a sparse tail would pass for scatter.
    regularity = sizes.sum() ** 2 / (smooth.sum() * (sizes**2 / smooth).sum())
    effective = regularity * smooth.cumsum() ** 2 / (smooth**2).cumsum()
    return np.concatenate([[0], effective, [np.inf]]).take(passing, mode="clip")


def _candidates(signal: Array, background: Array) -> Array:
    """Thresholds among these ascending scores.

    The best one lies at a signal event, since tightening up to the next loses only background. Background
    events serve below the last signal event, for classes so far apart that little background lies above it.
    """
    below = background[_spread_ranks(len(background))]
    return np.unique(np.concatenate([signal[_spread_ranks(len(signal))], below[below < signal[0]]]))[::-1]


def _spread_ranks(count: int) -> Array:
    """Every rank of a small sample; of a large one, steps of 0.1% that grow finer towards both ends."""
    tail = np.geomspace(1, count, int(np.log(count) / np.log(TAIL_STEP)) + 2).round().astype(int) - 1
    return np.concatenate([np.linspace(0, count - 1, EVEN_STEPS).round().astype(int), tail, count - 1 - tail])
