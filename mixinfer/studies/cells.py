"""Cells: the coarsest groups of events that the source and every model can each be counted from.

Drawing counts in cells instead of events makes the cost independent of the number of events, and lets
models with different bins see the very same experiments.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mixinfer.likelihood import Channel
from mixinfer.models.mixture import BACKGROUND, SIGNAL
from mixinfer.samples import Sample
from mixinfer.samples.signals import signal_parts
from mixinfer.support.validation import Array
from mixinfer.templates.binning import Binning, scale_of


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


def find_cells(
    channel: Channel, source: Binning, binnings: Sequence[Binning], events: Mapping[str, Sample], pooled: bool
) -> Cells:
    """Within a bin of the source, or everywhere if `pooled`, scores are distributed as those of `events`."""
    if (
        len(
            {each.scale for each in binnings} - {None}
            | ({scale_of(next(iter(events.values())).variables)} if pooled else {source.scale} - {None})
        )
        > 1
    ):
        raise ValueError(
            "A HistogramModel can only share experiments with histograms of the same bins, and a model of events "
            "with models of the same variables."
        )
    if not pooled and all(map(source.same_as, binnings)):
        bins = np.arange(len(channel.bins))
        return Cells(bins, np.ones((len(channel.components), len(bins))), np.tile(bins, (len(binnings), 1)))
    if not events:
        raise ValueError(
            "The models' bins differ from those of the source, which has no scores "
            "to fill them from. Use source=mi.Pool(signal, background), or a source built from samples."
        )
    signals = {} if pooled else signal_parts(events)
    events = {**events, **signals}
    scores = np.concatenate([each.scores for each in events.values()])
    parents = np.zeros(len(scores), dtype=int) if pooled else source.index(scores)
    bins = np.array([parents, *(each.index(scores) for each in binnings)])
    cell = np.zeros(len(scores), dtype=int)
    for row in bins:  # far faster than sorting whole columns
        _, first, cell = np.unique(cell * (row.max() + 1) + row, return_index=True, return_inverse=True)
    parents = parents[first]
    by_sample = np.split(cell, np.cumsum([len(each) for each in events.values()])[:-1])
    weights = {
        name: np.bincount(own, sample.weights / sample.summed, len(first))
        for (name, sample), own in zip(events.items(), by_sample, strict=True)
    }
    # One background may be negative by chance, where the others make up for it.
    together = sum(each * events[name].summed for name, each in weights.items() if name not in (SIGNAL, *signals))
    for name, summed in ((SIGNAL, weights.get(SIGNAL, 0)), (BACKGROUND, together)):
        if np.min(summed) < -1e-12:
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
