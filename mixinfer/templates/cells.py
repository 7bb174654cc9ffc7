"""Narrow cells in the score's rank, and the effective events that each sample has in them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from mixinfer.samples import SIGNAL
from mixinfer.support.validation import Array, frozen
from mixinfer.templates import simulation
from mixinfer.templates.simulation import Sorted, Sums

# Steps of the signal's normal score. The ratio changes so little within one that finer steps gain nothing.
STEP, EXACT_STEP = 0.2, 0.02
THIN_EVENTS = 4.0  # a background known no better than from this many events
POOLED_EVENTS = 5.0  # of all classes together, in each cell
# The top cell holds one default bin's background, or less if enough lies above the signal's median to fix a trend.
AMPLE_EVENTS, FEWEST_TOP_EVENTS = 100.0, 2.0


@dataclass(frozen=True)
class Cells:
    """`positions` are the cells' normal scores in the signal. `scales` are each sample's event weights there.

    The last `ordinary` cells are bins like the binned model's, where simulation is too thin for a smooth fit.
    """

    thresholds: Array
    ordinary: int
    positions: Array
    sums: Mapping[str, Sums]
    scales: Mapping[str, Array]


def _cautious_scales(sums: Sums, stretches: Array) -> Array:
    """How heavy events are, seen or not, judged over stretches that hold enough of them."""
    mean, sd = sums.merged(stretches).gamma_moments()
    return np.repeat(sd**2 / mean, np.diff(stretches, append=len(sums.yields)))


def _thin_bins(samples: Mapping[str, Sorted]) -> Array:
    """The default thresholds from the lowest bin whose background is too uncertain for a smooth fit."""
    backgrounds = [each for name, each in samples.items() if name != SIGNAL]
    edges = simulation.candidate_thresholds(samples[SIGNAL], backgrounds)
    sums = [each.sums(edges) for each in backgrounds]
    starts = simulation.merge_from_the_top([samples[SIGNAL].sums(edges)], sums, simulation.ENOUGH_EVENTS)
    means, sds = np.array([each.merged(starts).gamma_moments() for each in sums]).transpose(1, 0, 2)
    needed = THIN_EVENTS / min(each.regularity for each in sums)  # erratic weights need more
    thin = means.sum(axis=0) ** 2 < needed * (sds**2).sum(axis=0)
    return edges[starts[1:] - 1][np.logical_or.accumulate(thin[1:])]


def choose_cells(samples: Mapping[str, Sorted], exact: bool) -> Cells:
    levels = ndtr(np.arange(-2.2, 3.3, EXACT_STEP if exact else STEP))
    edges = simulation.usable_thresholds(samples[SIGNAL].quantiles(levels), list(samples.values()))
    thin = np.empty(0) if exact else _thin_bins(samples)
    edges = np.append(edges[edges < thin.min(initial=np.inf)], thin)
    sums = {name: each.sums(edges) for name, each in samples.items()}
    backgrounds = [name for name in sums if name != SIGNAL]
    stretches = simulation.merge_from_the_top(
        [sums[SIGNAL]], [sums[name] for name in backgrounds], simulation.ENOUGH_EVENTS
    )
    scales = {name: _cautious_scales(each, stretches) for name, each in sums.items()}
    events = {name: each.yields / scales[name] for name, each in sums.items()}

    def is_signed(cells: slice) -> bool:
        return any(each.yields[cells].sum() < 0 for each in sums.values())

    yields = sum(sums[name].yields for name in backgrounds)
    above = np.cumsum((yields / np.max([scales[name] for name in backgrounds], axis=0))[::-1])[::-1]
    median = np.searchsorted(edges, samples[SIGNAL].quantiles(np.array(0.5)), "right")
    top = np.flatnonzero(above >= FEWEST_TOP_EVENTS - 1e-9).max(initial=stretches[-1])
    if above[median] < AMPLE_EVENTS or is_signed(slice(top, None)):
        top = stretches[-1]
    starts, held = [len(edges) - index for index in range(len(thin))] or [int(top)], 0.0
    for cell in range(starts[-1] - 1, 0, -1):
        held += sum(each[cell] for each in events.values())
        if held >= (1e-9 if exact else POOLED_EVENTS) and not is_signed(slice(cell, starts[-1])):
            starts.append(cell)
            held = 0.0
    while starts and is_signed(slice(starts[-1])):
        starts.pop()
    firsts = np.unique([0, *starts])
    merged = {name: each.merged(firsts) for name, each in sums.items()}
    shares = merged[SIGNAL].yields / scales[SIGNAL].mean() + 0.01
    return Cells(
        frozen(edges[firsts[1:] - 1]),
        min(max(len(thin), 1), len(firsts)),
        ndtri((np.cumsum(shares) - shares / 2) / shares.sum()),
        merged,
        {name: np.maximum.reduceat(each, firsts) for name, each in scales.items()},
    )
