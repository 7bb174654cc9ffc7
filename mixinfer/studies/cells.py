"""Cells: the coarsest groups of events that the source and every model can each be counted from.

Drawing counts in cells instead of events makes the cost independent of the number of events, and lets
models with different bins see the very same experiments.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mixinfer.checks import Array
from mixinfer.models.base import Model
from mixinfer.models.counting import CountingModel
from mixinfer.models.histograms import HistogramModel
from mixinfer.models.mixture import BACKGROUND, SIGNAL
from mixinfer.rates import Channel
from mixinfer.samples import Sample
from mixinfer.studies.pools import RoundedRatios

View = tuple[Model, Channel]  # one channel, with the model that made it


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells of one channel."""

    parents: Array | None  # the source's bin that each cell lies in; None if the source gives only totals
    shares: Array  # (components, cells): each cell's share of its parent
    targets: Array  # (models, cells): the bin of each model

    def spread(self, component: int, yields: Array) -> Array:
        """A component's yields in the cells, from those in the source's bins."""
        parent = yields.sum(axis=0, keepdims=True) if self.parents is None else yields[self.parents]
        return parent * self.shares[component, :, None]


def _same_bins(first: View, second: View) -> bool:
    edges = [model.thresholds for model, _ in (first, second)]
    if edges[0] is None or edges[1] is None:
        return first[1].bins == second[1].bins
    return len(first[1].bins) == len(second[1].bins) and np.array_equal(edges[0], edges[1])


def _bins_of(model: Model, scores: Array) -> Array:
    if isinstance(model, RoundedRatios):
        return model.bins_of(scores)
    edges = model.thresholds
    if edges is None:
        raise ValueError(f"A {type(model).__name__} can only analyse experiments that have its own bins.")
    return np.searchsorted(edges, scores, "right")


def _require_same_scale(source: Model | None, models: Sequence[Model]) -> None:
    """A histogram's events are only the numbers of its bins, which mean nothing as scores."""
    involved = [each for each in (source, *models) if not isinstance(each, CountingModel)]
    if len({each.given_bins if isinstance(each, HistogramModel) else None for each in involved}) > 1:
        raise ValueError("A HistogramModel can only share experiments with histograms of the same bins.")


def find_cells(source: View, views: Sequence[View], events: Mapping[str, Sample], pooled: bool) -> Cells:
    """Within a bin of the source, or everywhere if `pooled`, scores are distributed as those of `events`."""
    model, channel = source
    _require_same_scale(None if pooled else model, [each for each, _ in views])
    if not pooled and all(_same_bins(source, view) for view in views):
        bins = np.arange(len(channel.bins))
        return Cells(bins, np.ones((len(channel.components), len(bins))), np.tile(bins, (len(views), 1)))
    if not events:
        raise ValueError(
            f"The models' bins differ from those of the source, a {type(model).__name__}, with no scores "
            "to fill them from. Use source=mi.Pool(signal, background), or a source built from samples."
        )
    scores = np.concatenate([each.scores for each in events.values()])
    parents = np.zeros(len(scores), dtype=int) if pooled else _bins_of(model, scores)
    bins = np.array([parents, *(_bins_of(each, scores) for each, _ in views)])
    cell = np.zeros(len(scores), dtype=int)
    for row in bins:  # far faster than sorting whole columns
        _, first, cell = np.unique(cell * (row.max() + 1) + row, return_index=True, return_inverse=True)
    parents = parents[first]
    by_sample = np.split(cell, np.cumsum([len(each) for each in events.values()])[:-1])
    weights = {
        name: np.bincount(own, sample.weights / sample.weights.sum(), len(first))
        for (name, sample), own in zip(events.items(), by_sample, strict=True)
    }
    for name, summed in weights.items():
        if summed.min() < -1e-12:
            raise ValueError(
                f"The {name} weights sum to less than 0 between two of the thresholds, so no events can be "
                "drawn there. Use fewer thresholds, or the model itself as the source."
            )
    anything = np.bincount(cell).astype(float)

    def shares(name: str) -> Array:
        own = np.maximum(weights[name], 0)
        # The source can expect events in a bin where this component has no simulated ones.
        filled = np.where(np.bincount(parents, own)[parents] > 0, own, anything)
        return filled / np.bincount(parents, filled)[parents]

    names = [(SIGNAL if each.signal else BACKGROUND) if pooled else each.name for each in channel.components]
    return Cells(None if pooled else parents, np.array([shares(name) for name in names]), bins[1:, first])
