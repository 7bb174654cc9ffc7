"""Which bin an event falls in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.samples import Sample
from mixinfer.support.validation import Array, as_column, frozen

MOST_BINS = 10_000
SCORES = "scores"


@dataclass(frozen=True, eq=False)
class Binning:
    """The bins of one channel.

    Attributes
    ----------
    thresholds
        The inner edges. A value equal to one falls in the upper bin. None where bins have only labels.
    scale
        What the events are, such as scores or a histogram's bin numbers. Models on different scales cannot share
        events. None suits any scale.
    transform
        From events to the values that the thresholds divide, where these differ.
    """

    labels: tuple[str, ...]
    thresholds: Array | None = None
    scale: str | None = SCORES
    transform: Callable[[Array], Array] | None = None

    @classmethod
    def between(cls, thresholds: Array) -> Binning:
        return cls(_labels(thresholds), frozen(thresholds))

    @classmethod
    def of_histogram(cls, size: int, starts: Array, edges: Array | None) -> Binning:
        """A histogram's `size` bins, merged into those that begin at `starts`. Its events are bin numbers."""
        spans = zip(starts, np.append(starts[1:], size) - 1, strict=True)
        numbers = tuple(str(first) if first == last else f"{first} to {last}" for first, last in spans)
        labels = numbers if edges is None else _labels(edges[starts[1:]])
        return cls(labels, frozen(starts[1:]), f"a histogram of {size} bins")

    def __len__(self) -> int:
        return len(self.labels)

    def same_as(self, other: Binning) -> bool:
        if self.thresholds is None or other.thresholds is None or self.transform or other.transform:
            return self.labels == other.labels
        return np.array_equal(self.thresholds, other.thresholds)

    def index(self, events: Array) -> Array:
        """The bin of each event."""
        if self.thresholds is None:
            raise ValueError("A model whose bins have only names can only analyse experiments that have its own bins.")
        return np.searchsorted(self.thresholds, self.transform(events) if self.transform else events, "right")

    def yields(self, sample: Sample) -> Array:
        """The summed weights in each bin."""
        return np.bincount(self.index(sample.scores), sample.weights, len(self))

    def count(self, events: Array) -> Array:
        """The events in each bin."""
        if self.thresholds is None or self.transform:
            return np.bincount(self.index(events), minlength=len(self)).astype(float)
        below = np.zeros(len(self.thresholds))
        for start in range(0, len(events), 65_536):  # either way beats a search per event, in runs that fit the cache
            run = events[start : start + 65_536]
            if len(self.thresholds) <= 32:
                below += [np.count_nonzero(run < threshold) for threshold in self.thresholds]
            else:
                below += np.searchsorted(np.sort(run), self.thresholds)
        return np.diff(below, prepend=0, append=len(events))


ONE_BIN = Binning(("all",), frozen([]), None)


def as_thresholds(given: ArrayLike) -> Array:
    thresholds = np.unique(as_column(np.atleast_1d(given), "thresholds", per="edge"))
    if len(thresholds) >= MOST_BINS:
        raise ValueError(f"There are {len(thresholds)} thresholds; the limit is {MOST_BINS - 1:,}.")
    return thresholds


def _labels(thresholds: Array) -> tuple[str, ...]:
    digits = next(n for n in range(4, 18) if len({f"{edge:.{n}g}" for edge in thresholds}) == len(thresholds))
    edges = [f"{edge:.{digits}g}" for edge in thresholds]
    inner = [f"{low} to {high}" for low, high in pairwise(edges)]
    return (f"below {edges[0]}", *inner, f"from {edges[-1]}") if edges else ("all",)
