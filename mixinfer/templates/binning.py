"""Which bin an event falls in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.samples import Sample
from mixinfer.support.blocks import in_blocks
from mixinfer.support.validation import Array, as_column, frozen

MOST_BINS = 10_000  # each has nuisance parameters of its own; more are most likely events passed as edges
SCORES = "scores"
FEW_THRESHOLDS = 32  # up to here, comparing each event with all of them beats a search or a sort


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
    projection
        The same, for events with several variables, or for a histogram's cells. Unlike a `transform`, it comes
        with a model that knows how its bins are filled.
    """

    labels: tuple[str, ...]
    thresholds: Array | None = None
    scale: str | None = SCORES
    transform: Callable[[Array], Array] | None = None
    projection: Callable[[Array], Array] | None = None

    @classmethod
    def between(cls, thresholds: Array) -> Binning:
        return cls(edge_labels(thresholds), frozen(thresholds))

    @classmethod
    def of_histogram(cls, targets: Array, labels: tuple[str, ...]) -> Binning:
        """A histogram whose bins are merged into those that `targets` names. Its events are bin numbers."""
        scale = f"a histogram of {len(targets)} bins"
        if (np.diff(targets) >= 0).all():
            return cls(labels, frozen(np.flatnonzero(np.diff(targets)) + 1), scale)
        return cls(labels, frozen(np.arange(1, len(labels))), scale, projection=partial(_looked_up, frozen(targets)))

    def __len__(self) -> int:
        return len(self.labels)

    def same_as(self, other: Binning) -> bool:
        if self.projection or other.projection:
            return self.projection is other.projection and self.labels == other.labels
        if self.thresholds is None or other.thresholds is None or self.transform or other.transform:
            return self.labels == other.labels
        return np.array_equal(self.thresholds, other.thresholds)

    def index(self, events: Array) -> Array:
        """The bin of each event."""
        if self.thresholds is None:
            raise ValueError("A model whose bins have only names can only analyse experiments that have its own bins.")
        change = self.transform or self.projection
        return bin_numbers(self.thresholds, change(events) if change else events)

    def yields(self, sample: Sample) -> Array:
        """The summed weights in each bin."""
        return np.bincount(self.index(sample.scores), sample.weights, len(self))

    def count(self, events: Array) -> Array:
        """The events in each bin."""
        if self.thresholds is None or self.transform or self.projection:
            return np.bincount(self.index(events), minlength=len(self)).astype(float)
        thresholds = self.thresholds

        def count_below(rows: slice) -> Array:  # either way beats a search for each event
            if len(thresholds) <= FEW_THRESHOLDS:
                return np.array([np.count_nonzero(events[rows] < threshold) for threshold in thresholds])
            return np.searchsorted(np.sort(events[rows]), thresholds)

        below = sum(in_blocks(count_below, len(events)), np.zeros(len(thresholds)))
        return np.diff(below, prepend=0, append=len(events))


ONE_BIN = Binning(("all",), frozen([]), None)


def bin_numbers(thresholds: Array, values: Array) -> Array:
    """How many thresholds each value reaches."""
    if len(thresholds) > FEW_THRESHOLDS or values.ndim != 1:
        return np.searchsorted(thresholds, values, "right")
    numbers = np.empty(len(values), np.intp)

    def fill(rows: slice) -> None:
        numbers[rows] = (np.ascontiguousarray(values[rows]) >= thresholds[:, None]).sum(axis=0, dtype=np.uint8)

    in_blocks(fill, len(values))
    return numbers


def scale_of(variables: int) -> str:
    return SCORES if variables == 1 else f"{variables} variables"


def as_thresholds(given: ArrayLike) -> Array:
    thresholds = np.unique(as_column(np.atleast_1d(given), "thresholds", per="edge"))
    if len(thresholds) >= MOST_BINS:
        raise ValueError(f"There are {len(thresholds)} thresholds; the limit is {MOST_BINS - 1:,}.")
    return thresholds


def edge_labels(thresholds: Array) -> tuple[str, ...]:
    digits = next(n for n in range(4, 18) if len({f"{edge:.{n}g}" for edge in thresholds}) == len(thresholds))
    edges = [f"{edge:.{digits}g}" for edge in thresholds]
    inner = [f"{low} to {high}" for low, high in pairwise(edges)]
    return (f"below {edges[0]}", *inner, f"from {edges[-1]}") if edges else ("all",)


def cell_labels(names: Sequence[str], targets: Array) -> tuple[str, ...]:
    """A label for each bin, from the `names` of the cells that `targets` puts in it."""
    groups = np.split(np.argsort(targets, kind="stable"), np.cumsum(np.bincount(targets))[:-1])
    return tuple(
        " + ".join(names[cell] for cell in cells) if len(cells) <= 3 else f"{names[cells[0]]} + {len(cells) - 1} more"
        for cells in groups
    )


def _looked_up(table: Array, numbers: Array) -> Array:
    return table[numbers.astype(int)]
