"""One score for events with several variables, so that all that works on scores works on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, ndtr

from mixinfer.samples import SIGNAL, Sample
from mixinfer.support.validation import Array
from mixinfer.templates import grids
from mixinfer.templates.binning import (
    MOST_BINS,
    Binning,
    as_thresholds,
    bin_numbers,
    cell_labels,
    edge_labels,
    scale_of,
)
from mixinfer.templates.groups import weight_groups
from mixinfer.templates.sums import ChannelSums, Sums

CELLS_ALONG = {2: 32, 3: 16, 4: 9}  # each axis of the grid on which the ratio is fitted, by the number of variables
WORTH_COMBINING = 6.0  # in Akaike's criterion; a smaller gain is as often chance
MONOTONE = 0.02  # the share of a fitted ratio's range by which it may turn back, and still follow its variable
MOST_TIED = 3  # events with one score; more would all move together, to a score that no observed event can have
QUANTILE_EVENTS = 50_000  # enough to place the grid


@dataclass(frozen=True, eq=False)
class Grid:
    """A value for each cell between `edges`, which holds the inner edges along each variable."""

    edges: tuple[Array, ...]
    values: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(each) + 1 for each in self.edges)

    def cells(self, events: Array) -> Array:
        along = [bin_numbers(edges, column) for edges, column in zip(self.edges, events.T, strict=True)]
        return np.ravel_multi_index(along, self.shape)

    def __call__(self, events: Array) -> Array:
        assert self.values is not None
        return self.values[self.cells(events)]

    def sums(self, samples: Mapping[str, Sample], factors: Mapping[str, float]) -> ChannelSums:
        def summed(cells: Array, weights: Array) -> Sums:
            powers = weights, weights**2, np.abs(weights)
            return Sums(np.array([np.bincount(cells, each, math.prod(self.shape)) for each in powers])[[0, 1, 2, 2, 1]])

        parts = []
        for name, sample in samples.items():
            cells, groups = self.cells(sample.scores), None if name == SIGNAL else weight_groups(sample.weights)
            members = [slice(None)] if groups is None else [groups == each for each in np.unique(groups)]
            parts += [(name, summed(cells[each], sample.weights[each])) for each in members]
        owners, backgrounds = zip(*(pair for pair in parts if pair[0] != SIGNAL), strict=True)
        return ChannelSums(dict(parts).get(SIGNAL), backgrounds, owners).scaled(factors)


@dataclass(frozen=True, eq=False)
class _Interpolated:
    """`values` at the `centres` of a grid's cells, with straight lines between them."""

    centres: tuple[Array, ...]
    values: Array

    def __call__(self, events: Array) -> Array:
        from scipy.ndimage import map_coordinates

        places = [
            np.interp(column, own, np.arange(len(own))) for own, column in zip(self.centres, events.T, strict=True)
        ]
        return map_coordinates(self.values, places, order=1, mode="nearest")

    @classmethod
    def through(cls, grid: Grid, values: Array, events: Array) -> _Interpolated:
        """A cell's centre is the mean of the `events` in its slice, so that a discrete variable stays sharp."""
        centres, values = [], values.reshape(grid.shape)
        for axis, (edges, column) in enumerate(zip(grid.edges, events.T, strict=True)):
            slices = bin_numbers(edges, column)
            counts, sums = np.bincount(slices), np.bincount(slices, column.clip(-1e200, 1e200))
            centres.append(sums[counts > 0] / counts[counts > 0])
            values = values.take(np.flatnonzero(counts), axis)
        return cls(tuple(centres), values)


@dataclass(frozen=True, eq=False)
class _Column:
    index: int
    sign: float

    def __call__(self, events: Array) -> Array:
        return self.sign * events[:, self.index]


@dataclass(frozen=True, eq=False)
class Projection:
    """The `samples` with one score for each event, and the `thresholds` that the user's bins have on it.

    `score` is None for events that have one already. If the user gave a grid, `cell_labels` names its cells.
    """

    samples: Mapping[str, Sample]
    thresholds: Array | None
    score: Callable[[Array], Array] | None = None
    notes: tuple[str, ...] = ()
    cell_labels: Sequence[str] = ()
    variables: int = 1

    def binning(self, thresholds: Array) -> Binning:
        binning = Binning.between(thresholds)
        if self.score is None:
            return binning
        if self.cell_labels:
            targets = self.given_bins(binning.index(np.arange(len(self.cell_labels))))
            binning = replace(binning, labels=cell_labels(self.cell_labels, targets))
        return replace(binning, projection=self.score, scale=scale_of(self.variables))

    def given_bins(self, values: Array) -> Array:
        """From a value for each bin between `thresholds` to one for each bin that the user gave."""
        return values[self.score.values] if self.cell_labels and isinstance(self.score, Grid) else values


def project(samples: Mapping[str, Sample], thresholds: Any, factors: Mapping[str, float], enough: float) -> Projection:
    """The score of events with any number of variables. Cells of a given grid are merged to hold `enough`."""
    first = next(iter(samples.values()))
    if first.variables == 1:
        return Projection(samples, None if thresholds is None else as_thresholds(thresholds))
    names = next((each.columns for each in samples.values() if each.columns), None)
    names = names or tuple(f"column {index}" for index in range(first.variables))
    found = (
        _fitted(samples, names, factors) if thresholds is None else _given(samples, names, thresholds, factors, enough)
    )
    return replace(found, variables=first.variables)


def _scored(samples: Mapping[str, Sample], score: Callable[[Array], Array]) -> dict[str, Sample]:
    return {name: Sample(score(each.scores), each.weights) for name, each in samples.items()}


def _given(
    samples: Mapping[str, Sample], names: tuple[str, ...], thresholds: Any, factors: Mapping[str, float], enough: float
) -> Projection:
    if isinstance(thresholds, Mapping) and set(thresholds) == set(names):
        thresholds = [thresholds[name] for name in names]
    if (
        np.isscalar(thresholds)
        or isinstance(thresholds, Mapping)
        or len(thresholds) != len(names)
        or any(map(np.isscalar, thresholds))
    ):
        raise ValueError(f"The events have {len(names)} variables, so thresholds must hold a list for each of {names}.")
    grid = Grid(tuple(map(as_thresholds, thresholds)))
    if math.prod(grid.shape) > MOST_BINS:
        raise ValueError(f"The thresholds make {math.prod(grid.shape):,} cells; the limit is {MOST_BINS:,}.")
    sums = grid.sums(samples, factors)
    logits = grids.cell_logits(sums, grid.shape)
    regions = grids.regions(sums, grid.shape, logits, enough) if enough else grids.ranks(logits)
    grid, count = replace(grid, values=regions), regions.max() + 1
    along = [[f"{name} {label}" for label in edge_labels(edges)] for name, edges in zip(names, grid.edges, strict=True)]
    labels = [", ".join(each[k] for each, k in zip(along, index, strict=True)) for index in np.ndindex(grid.shape)]
    return Projection(_scored(samples, grid), np.arange(1.0, count), grid, grids.merged_note(regions), labels)


def _fitted(samples: Mapping[str, Sample], names: tuple[str, ...], factors: Mapping[str, float]) -> Projection:
    """The ratio in all the variables, unless one of them alone does as well."""
    if SIGNAL not in samples:
        raise ValueError("Without a signal, events with several variables need thresholds: a list for each.")
    grid = Grid(tuple(_edges(samples, factors, axis, CELLS_ALONG[len(names)]) for axis in range(len(names))))
    sums = grid.sums(samples, factors)
    fit, used = grids.fit_grid(sums, grid.shape, range(len(names))), ", ".join(names)
    index = np.unravel_index(np.arange(len(sums)), grid.shape)
    alone = [grids.fit_grid(sums.gathered(along), (size,), [0]) for along, size in zip(index, grid.shape, strict=True)]
    best = int(np.argmin([each.cost for each in alone]))
    if alone[best].cost < fit.cost + WORTH_COMBINING:
        logits = alone[best].logits
        used = f"{names[best]} alone, as the other variables add nothing that the simulation can show"
        for sign in (1.0, -1.0):
            if (np.maximum.accumulate(sign * logits) - sign * logits).max() <= MONOTONE * np.ptp(logits):
                note = f"The score is {'minus ' * (sign < 0)}{used}."
                return Projection(_scored(samples, _Column(best, sign)), None, _Column(best, sign), (note,))
        fit = replace(alone[best], logits=logits[index[best]], variances=alone[best].variances[index[best]])
    note = f"The score is the fitted log ratio of signal to background in {used}."
    score = _Interpolated.through(grid, fit.logits, np.concatenate([each.scores for each in samples.values()]))
    return Projection(_left_out(_scored(samples, score), samples, factors, grid, fit), None, score, (note,))


def _edges(samples: Mapping[str, Sample], factors: Mapping[str, float], axis: int, cells: int) -> Array:
    """Even steps in the normal score of signal and background together."""
    background = sum(each.summed * factors[name] for name, each in samples.items() if name != SIGNAL)
    values, weights = [], []
    for name, each in samples.items():
        every = len(each) // QUANTILE_EVENTS + 1
        share = 1.0 if name == SIGNAL else each.summed * factors[name] / background
        values.append(each.scores[::every, axis])
        weights.append(np.abs(each.weights[::every]) * share / np.abs(each.weights[::every]).sum())
    levels = ndtr(np.linspace(-2.8, 2.8, cells - 1))
    edges = np.quantile(np.concatenate(values), levels, weights=np.concatenate(weights), method="inverted_cdf")
    return np.unique(edges)


def _left_out(
    scored: Mapping[str, Sample],
    samples: Mapping[str, Sample],
    factors: Mapping[str, float],
    grid: Grid,
    fit: grids.GridFit,
) -> dict[str, Sample]:
    """Each event's score from the fit without it, to first order. Its own pull would make the background look low."""
    cells = {name: grid.cells(each.scores) for name, each in samples.items()}
    pulls = {
        name: each.weights * expit(-fit.logits[cells[name]]) / fit.units[0]
        if name == SIGNAL
        else -each.weights * factors[name] * expit(fit.logits[cells[name]]) / fit.units[1]
        for name, each in samples.items()
    }
    found = {}
    for name, each in scored.items():
        # The same rows with two weights are left out of both classes.
        pull = sum(pulls[other] for other in samples if np.array_equal(cells[other], cells[name]))
        ordered = np.sort(each.scores)
        crowded = np.unique(ordered[MOST_TIED:][ordered[MOST_TIED:] == ordered[:-MOST_TIED]])
        shifts = ~np.isin(each.scores, crowded) * np.clip(pull * fit.variances[cells[name]], -3, 3)
        found[name] = Sample(each.scores - shifts, each.weights)
    return found
