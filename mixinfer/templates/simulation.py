"""What finite, weighted simulation says of the yield in each bin, and which bins it can fill."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixinfer.samples import Sample
from mixinfer.samples.ordering import by_score, typical_sizes
from mixinfer.support.validation import Array

ENOUGH_EVENTS = 5.0  # effective background events in each bin
MARGIN = 2.0  # how far the smoothed Σw²/Σw of a whole sample may exceed the observed one
UNSEEN_EVENTS = 0.4  # with 0.25, 200 PINGU events give 11% false peaks


@dataclass(frozen=True)
class Sums:
    """Sums over the simulated events of each bin: w, w², and the same for the smoothed sizes g.

    `regularity` is κ, which is 1 where neighbouring events have equal weights. `weight` is Σw²/Σw of all events.
    """

    columns: Array  # (4, bins)
    regularity: float
    weight: float

    @property
    def yields(self) -> Array:
        return self.columns[0]

    @property
    def variances(self) -> Array:
        return self.columns[1]

    def merged(self, starts: Array) -> Sums:
        """The sums for bins that begin at the indices `starts`."""
        return Sums(np.add.reduceat(self.columns, starts, axis=1), self.regularity, self.weight)

    @cached_property
    def scales(self) -> Array:
        """The weight c of one effective event. A bin's own Σw²/Σw misses the large weights that are rare."""
        sizes = _scales(self.columns)
        filled = np.flatnonzero(sizes > 0)
        return np.interp(np.arange(len(sizes)), filled, sizes[filled])

    def with_unseen_events(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Allow for a heavy event not yet seen in the bins whose own events are light."""
        heavy = np.maximum(self.scales, self.scales**0.25 * self.weight**0.75)
        return mean + UNSEEN_EVENTS * (heavy - self.scales), variance + UNSEEN_EVENTS * (heavy**2 - self.scales**2)

    def gamma_moments(self, prior_share: Array | float = 1.0) -> tuple[Array, Array]:
        """The mean and sd of each bin's true yield; for equal weights, those under Jeffreys' prior."""
        shapes = self.yields / self.scales + prior_share * (1 - self.regularity / 2)
        mean, variance = self.with_unseen_events(shapes * self.scales, shapes * self.scales**2)
        return mean, np.sqrt(variance)


def _scales(columns: Array) -> Array:
    """Σw²/Σw or its smoothed version, whichever is larger; 0 for an empty bin."""
    sums, squares = columns[::2], columns[1::2]
    return np.divide(squares, sums, out=np.zeros_like(sums), where=sums > 0).max(axis=0)


def histogram_sums(yields: Array, variances: Array) -> Sums:
    weight = float(variances.sum() / yields.sum())
    return Sums(np.array([yields, variances, yields, variances]), 1.0, weight)


class Sorted:
    """A sample in order of score, ready to be summed between any thresholds."""

    def __init__(self, sample: Sample) -> None:
        weights = sample.weights
        self.equal_weights = bool(weights.min() == weights.max())
        if self.equal_weights:
            self.scores, self.weights = np.sort(sample.scores), weights
        else:
            self.scores, self.weights = by_score(sample.scores, weights)

    @cached_property
    def _smoothed(self) -> tuple[Array, float, float]:
        """The running geometric mean g of the weights' sizes; mean(r)/κ and κ, for r = |w|/g."""
        sizes = np.abs(self.weights)
        smooth = typical_sizes(sizes)
        ratios = sizes / smooth
        regularity = float(ratios.sum() ** 2 / (ratios @ ratios) / len(ratios))
        # That takes r to vary alike at all scores. Where it does not, the whole sample's own Σw²/Σw shows it.
        observed = (sizes @ sizes / sizes.sum()) / (smooth @ smooth / smooth.sum())
        return smooth, min(ratios.mean() / regularity, MARGIN * observed), regularity

    def sums(self, thresholds: Array) -> Sums:
        edges = np.concatenate([[0], np.searchsorted(self.scores, thresholds), [len(self.scores)]])
        events, weights = np.diff(edges), self.weights
        if self.equal_weights:
            return histogram_sums(events * weights[0], events * weights[0] ** 2)
        smooth, inflation, regularity = self._smoothed
        columns = np.zeros((4, len(events)))
        for index in np.flatnonzero(events):
            w, g = (each[edges[index] : edges[index + 1]] for each in (weights, smooth))
            columns[:, index] = w.sum(), w @ w, g.sum(), inflation * (g @ g)
        return Sums(columns, regularity, float(columns[1].sum() / columns[0].sum()))

    @cached_property
    def _shares(self) -> Array:
        running = np.maximum.accumulate(np.cumsum(self.weights))
        return running / running[-1]

    def quantiles(self, levels: Array) -> Array:
        """Scores with about these shares of the weight below them."""
        if self.equal_weights:
            positions = (levels * len(self.scores)).astype(int)
        else:
            positions = np.searchsorted(self._shares, levels + 1e-12)
        return self.scores[np.minimum(positions, len(self.scores) - 1)]

    def share_above(self, score: Array) -> float:
        position = int(np.searchsorted(self.scores, score, "right"))
        return float(self.weights[position:].sum() / self.weights.sum())


def usable_thresholds(candidates: Array, samples: Sequence[Sorted]) -> Array:
    """Distinct finite thresholds with some simulated event below each."""
    largest = np.finfo(float).max
    thresholds = np.unique(np.minimum(candidates, largest))
    return thresholds[thresholds > min(sample.scores[0] for sample in samples)]


def candidate_thresholds(signal: Sorted | None, backgrounds: Sequence[Sorted]) -> Array:
    """The signal's deciles, and the background's upper quantiles below the lowest of them."""
    deciles = (signal or backgrounds[0]).quantiles(np.arange(1, 10) / 10)
    largest = max(backgrounds, key=lambda sample: sample.weights.sum())
    low = largest.quantiles(np.array([0.3, 0.6, 0.9]))
    return usable_thresholds(np.append(deciles, low[low < deciles[0]]), [*backgrounds, *filter(None, [signal])])


def merge_from_the_top(signals: Sequence[Sums], backgrounds: Sequence[Sums], enough: float) -> Array:
    """The first index of each merged bin, so that all yields are positive and backgrounds hold `enough`."""
    columns = np.array([sums.columns[:2] for sums in (*signals, *backgrounds)]).transpose(1, 0, 2)

    def complete(start: int, stop: int) -> bool:
        summed = columns[:, :, start:stop].sum(axis=2)
        if ((summed[0] <= 1e-9 * np.sqrt(summed[1])) & (summed[1] > 0)).any():
            return False
        total, variance = summed[:, len(signals) :].sum(axis=1)
        return not enough or (total > 0 and total**2 >= enough * variance * (1 - 1e-9))

    stops = [columns.shape[2]]
    for start in range(stops[0] - 1, 0, -1):
        if complete(start, stops[-1]):
            stops.append(start)
    while len(stops) > 1 and not complete(0, stops[-1]):
        stops.pop()
    return np.array([0, *stops[:0:-1]])
