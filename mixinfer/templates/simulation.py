"""Simulated events in order of score, ready to be summed between any thresholds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from mixinfer.samples import SIGNAL, Sample
from mixinfer.samples.ordering import by_score, typical_sizes
from mixinfer.support.blocks import in_blocks
from mixinfer.support.validation import Array
from mixinfer.templates.groups import weight_groups
from mixinfer.templates.sums import ChannelSums, Sums

MARGIN = 2.0  # how far the smoothed Σw²/Σw of a whole sample may exceed the observed one
# A tail is fitted in cells between its highest events, and between these quantiles of the signal.
TAIL_RANKS = np.unique(np.rint(1.3 ** np.arange(40)).astype(int))
TAIL_LEVELS = ndtr(np.arange(-3, 3.1, 0.25))  # from 0.1% to 99.9%, a quarter of an sd apart


class Sorted:
    """Events in order of score."""

    def __init__(self, scores: Array, weights: Array) -> None:
        lightest = weights.min()
        self.equal_weights, self._signed = bool(lightest == weights.max()), bool(lightest < 0)
        self.scores, self.weights = (np.sort(scores), weights) if self.equal_weights else by_score(scores, weights)

    @cached_property
    def _smoothed(self) -> tuple[Array, float, float]:
        """The running geometric mean g of the weights' sizes; mean(r)/κ and κ, for r = |w|/g."""
        smooth = typical_sizes(self.weights)

        def powers(rows: slice) -> list[tuple[float, float]]:
            sizes = np.abs(self.weights[rows])
            return [(each.sum(), np.einsum("i,i", each, each)) for each in (sizes, smooth[rows], sizes / smooth[rows])]

        sums, squares = np.sum(in_blocks(powers, len(smooth)), axis=0).T
        of_sizes, of_smooth, of_ratios = squares / sums
        regularity = float(sums[2] / len(smooth) / of_ratios)
        # That takes r to vary alike at all scores. Where it does not, the whole sample's own Σw²/Σw shows it.
        return smooth, min(of_ratios, MARGIN * of_sizes / of_smooth), regularity

    def sums(self, thresholds: Array) -> Sums:
        edges = np.concatenate([[0], np.searchsorted(self.scores, thresholds), [len(self.scores)]])
        events, weights = np.diff(edges), self.weights
        if self.equal_weights:
            size = abs(weights[0])
            return Sums(np.outer([weights[0], size**2, size, size, size**2], events))
        smooth, inflation, regularity = self._smoothed
        columns = np.zeros((5, len(events)))
        for index in np.flatnonzero(events):
            w, g = (each[edges[index] : edges[index + 1]] for each in (weights, smooth))
            total = w.sum()
            columns[:, index] = total, w @ w, np.abs(w).sum() if self._signed else total, g.sum(), inflation * (g @ g)
        return Sums(columns, regularity)

    @cached_property
    def _weight_below(self) -> Array:
        """Up to and with each event. With negative weights, the most that it has been."""
        running = np.cumsum(self.weights)
        if self._signed:
            return np.maximum.accumulate(running if running[-1] > 0 else np.cumsum(np.abs(self.weights)))
        return running

    def quantiles(self, levels: Array) -> Array:
        """Scores with about these shares of the weight below them."""
        if self.equal_weights:
            positions = (levels * len(self.scores)).astype(int)
        else:
            positions = np.searchsorted(self._weight_below, (levels + 1e-12) * self._weight_below[-1])
        return self.scores[np.minimum(positions, len(self.scores) - 1)]

    def weight_above(self, score: Array) -> float:
        return float(self.weights[np.searchsorted(self.scores, score, "right") :].sum())


def sorted_parts(sample: Sample) -> list[Sorted]:
    """A sample's groups of like weight, from the heaviest."""
    if (groups := weight_groups(sample.weights)) is None:
        return [Sorted(sample.scores, sample.weights)]
    members = (groups == group for group in range(groups.max() + 1))
    return [Sorted(sample.scores[each], sample.weights[each]) for each in members if each.any()]


class SortedChannel:
    """A channel's samples in order of score. `factors` turn the backgrounds' weights into expected events."""

    def __init__(self, samples: Mapping[str, Sample], factors: Mapping[str, float] | None = None) -> None:
        self.signal = Sorted(samples[SIGNAL].scores, samples[SIGNAL].weights) if SIGNAL in samples else None
        pairs = [(name, part) for name, each in samples.items() if name != SIGNAL for part in sorted_parts(each)]
        self.owners, self.parts = zip(*pairs, strict=True)
        self.factors = factors or dict.fromkeys(self.owners, 1.0)

    def sums(self, thresholds: Array) -> ChannelSums:
        parts = tuple(each.sums(thresholds) for each in self.parts)
        signal = None if self.signal is None else self.signal.sums(thresholds)
        return ChannelSums(signal, parts, self.owners).scaled(self.factors)

    def usable(self, candidates: Array) -> Array:
        return usable_thresholds(candidates, [*self.parts, *filter(None, [self.signal])])

    def default_thresholds(self) -> Array:
        """The signal's deciles, and the largest background's upper quantiles below the lowest of them."""
        totals = [each.weights.sum() * self.factors[name] for name, each in zip(self.owners, self.parts, strict=True)]
        largest = self.parts[int(np.argmax(totals))]
        deciles = (self.signal or largest).quantiles(np.arange(1, 10) / 10)
        # For the bulk of the background, below the signal's lowest decile.
        low = largest.quantiles(np.array([0.3, 0.6, 0.9]))
        return self.usable(np.append(deciles, low[low < deciles[0]]))

    def fine_edges(self, thresholds: Array) -> Array:
        """These, and more that resolve each part's tail."""
        tops = [each.scores[-TAIL_RANKS[len(each.scores) >= TAIL_RANKS]] for each in self.parts]
        guide = self.signal or max(self.parts, key=lambda each: len(each.scores))
        return np.union1d(thresholds, self.usable(np.concatenate([*tops, guide.quantiles(TAIL_LEVELS)])))

    def refined(self, thresholds: Array) -> tuple[ChannelSums, Array]:
        """Sums in the cells between the `fine_edges`, and the first cell of each bin between `thresholds`."""
        edges = self.fine_edges(thresholds)
        return self.sums(edges), np.append(0, np.searchsorted(edges, thresholds) + 1)

    def share_above(self, score: Array, name: str) -> float:
        own = [each for owner, each in zip(self.owners, self.parts, strict=True) if owner == name]
        return sum(each.weight_above(score) for each in own) / sum(each.weights.sum() for each in own)


def usable_thresholds(candidates: Array, samples: Sequence[Sorted]) -> Array:
    """Distinct finite thresholds with some simulated event below each."""
    largest = np.finfo(float).max
    thresholds = np.unique(np.minimum(candidates, largest))
    return thresholds[thresholds > min(sample.scores[0] for sample in samples)]
