"""The unbinned model's narrow cells in the score's rank, and the smooth fit of the two classes in them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy.special import expit, ndtr, ndtri

from mixinfer.support.validation import Array, frozen
from mixinfer.templates import merging, posteriors
from mixinfer.templates.ratio_fit import fit_ratio, spline_terms
from mixinfer.templates.simulation import SortedChannel
from mixinfer.templates.sums import ChannelSums, Sums

# Steps of the signal's normal score. The ratio changes so little within one that finer steps gain nothing.
STEP, EXACT_STEP = 0.2, 0.02
THIN_EVENTS = 4.0  # a background known no better than from this many events
POOLED_EVENTS = 5.0  # of all classes together, in each cell
# The top cell holds one default bin's background, or less if enough lies above the signal's median to fix a trend.
AMPLE_EVENTS, FEWEST_TOP_EVENTS = 100.0, 2.0


@dataclass(frozen=True)
class RankCells:
    """`scales` are the event weights of the signal, and of the background's parts that are not `thin`.

    The last `ordinary` cells are bins like the binned model's, where simulation is too thin for a smooth fit.
    All are, if the classifier is `weak` or heavy events dominate.
    """

    thresholds: Array
    ordinary: int
    sums: ChannelSums
    thin: Array
    scales: Array  # (2, cells)
    weak: bool = False


def _rich(sums: ChannelSums, thin: Array) -> ChannelSums:
    return ChannelSums(sums.signal, tuple(compress(sums.parts, ~thin)), tuple(compress(sums.owners, ~thin)))


def _cautious_scales(parts: tuple[Sums, ...], stretches: Array) -> Array:
    """How heavy events are, seen or not, judged over stretches that hold enough of them."""
    merged = [each.merged(stretches) for each in parts]
    mean, variance = np.sum(
        [each.moments(share) for each, share in zip(merged, posteriors.shared_prior(merged), strict=True)], axis=0
    )
    return np.repeat(
        variance / np.maximum(mean, np.sqrt(variance) / 2), np.diff(stretches, append=len(parts[0].yields))
    )


def _thin_bins(channel: SortedChannel, edges: Array, thin: Array) -> Array:
    """Those of the default `edges` from the lowest bin whose background is too uncertain for a smooth fit."""
    fine, starts = channel.refined(edges)
    found = posteriors.of_backgrounds(fine, starts, thin).values()
    needed = THIN_EVENTS / min(each.regularity for each in _rich(fine, thin).parts)  # erratic weights need more
    uncertain = np.sum([each.typical for each in found], axis=0) ** 2 < needed * np.sum(
        [each.spread for each in found], axis=0
    )
    return edges[np.logical_or.accumulate(uncertain[1:])]


def choose_cells(channel: SortedChannel, exact: bool, rate_sd: float) -> RankCells:
    assert channel.signal is not None
    thin, ordinary = np.zeros(len(channel.parts), dtype=bool), np.empty(0)
    if not exact:
        edges = channel.default_thresholds()
        starts = merging.filled_bins(sums := channel.sums(edges), risks=posteriors.risks(*channel.refined(edges)))
        swamped = not np.array_equal(starts, merging.filled_bins(sums))
        fewer = starts[merging.distinct_bins(sums.merged(starts), rate_sd)]
        sums, edges = sums.merged(fewer), edges[fewer[1:] - 1]
        thin = posteriors.thin_parts(sums)
        # A smooth fit to the light events says little where heavy ones set the bins, or are most of the background.
        swamped |= bool(_rich(sums, thin).background().yields.sum() < sums.background().yields.sum() / 4)
        if (weak := len(fewer) < len(starts)) or swamped:
            return RankCells(frozen(edges), len(fewer), sums, thin, np.ones((2, len(fewer))), weak)
        ordinary = _thin_bins(channel, edges, thin)
    # From 1.4% of the signal below to under 0.1% above: the sensitivity lies at the top.
    edges = channel.usable(channel.signal.quantiles(ndtr(np.arange(-2.2, 3.3, EXACT_STEP if exact else STEP))))
    edges = np.append(edges[edges < ordinary.min(initial=np.inf)], ordinary)
    sums = channel.sums(edges)
    rich = _rich(sums, thin)
    assert rich.signal is not None
    # Each stretch needs events of every heavy part, or it would take the light ones' weight for that of all.
    heavy = np.flatnonzero(merging.tiers(rich.parts)).tolist()
    stretches = merging.filled_bins(rich, risks={index: np.full(len(rich), 1e100) for index in heavy})
    scales = np.array([_cautious_scales(parts, stretches) for parts in ((rich.signal,), rich.parts)])
    events = np.array([rich.signal.yields, rich.background().yields]) / scales

    above = np.cumsum(events[1, ::-1])[::-1]
    median = np.searchsorted(edges, channel.signal.quantiles(np.array(0.5)), "right")
    top = np.flatnonzero(above >= FEWEST_TOP_EVENTS - 1e-9).max(initial=stretches[-1])
    if above[median] < AMPLE_EVENTS or rich.background().signed or events[0, top:].sum() < 0:
        top = stretches[-1]
    tops = np.arange(len(sums) - len(ordinary), len(sums)) if len(ordinary) else np.array([top])
    firsts = np.union1d(_pooled_cells(events[:, : tops[0]], 1e-9 if exact else POOLED_EVENTS), tops).astype(int)
    return RankCells(
        frozen(edges[firsts[1:] - 1]), len(tops), sums.merged(firsts), thin, np.maximum.reduceat(scales, firsts, axis=1)
    )


def _pooled_cells(events: Array, enough: float) -> Array:
    """The starts of cells that hold enough of both classes together. The lowest may hold less, but no deficit."""
    starts, held = [], np.zeros(2)
    for cell in range(events.shape[1] - 1, 0, -1):
        held += events[:, cell]
        if held.sum() >= enough:
            starts.append(cell)
            held = np.zeros(2)
    while starts and (events[:, : starts[-1]].sum(axis=1) < 0).any():
        starts.pop()
    return np.array([0, *starts])


@dataclass(frozen=True)
class SmoothFit:
    """The yields in the cells below the ordinary ones, and `pooled`, the effective events of both classes there.

    The logit of the signal's share of those events is `logits` + `slopes` @ (standard normals).
    """

    signal: Array
    backgrounds: Mapping[str, Array]
    pooled: Array
    logits: Array
    slopes: Array


def fit_cells(cells: RankCells, exact: bool) -> SmoothFit:
    rich, size = _rich(cells.sums, cells.thin), len(cells.sums) - cells.ordinary
    assert rich.signal is not None
    if not size:
        return SmoothFit(np.empty(0), {}, np.empty(0), np.empty(0), np.empty((0, 0)))
    # A hundredth of an event keeps empty cells apart in rank.
    shares = rich.signal.yields.clip(0) / cells.scales[0].mean() + 0.01
    design, penalty = spline_terms(ndtri((np.cumsum(shares) - shares / 2) / shares.sum()), cells.ordinary)
    own = np.union1d(0, np.arange(size, len(cells.sums)))  # the cells with a free ratio

    def fitted(events: Array, scales: Array, prior: Array | float) -> tuple[Array, Array, Array]:
        """The first class's logit against the second, its slopes, and the events of both."""
        events, offsets = events.copy(), np.log(scales[1] / scales[0])
        events[:, own] = events[:, own].clip(0) + prior
        fit = fit_ratio(events[0], events[1], offsets - offsets.mean(), design, penalty)
        logits, slopes = design @ fit.coefficients + offsets - offsets.mean(), design @ fit.spread
        return logits[:size], slopes[:size, : -cells.ordinary], events.sum(axis=0)[:size]

    def amount(index: int) -> Array:
        """One part's smooth share of the background."""
        part, rest = rich.parts[index], _rich(rich, np.arange(len(rich.parts)) == index).background()
        scales = np.array([part.scales, rest.scales])
        events = np.array([part.yields, rest.yields]).clip(0) / scales
        logits = fitted(events, scales, 0.5 * (events.min(axis=0)[own] <= 0))[0]
        return expit(logits - np.log(scales[1] / scales[0])[:size])

    # Jeffreys' half event goes where the ratio has nothing else to hold it.
    logits, slopes, pooled = fitted(
        np.array([rich.signal.yields, rich.background().yields]) / cells.scales, cells.scales, 0.5
    )
    if not exact:  # a normal error on the logit would raise the mean of the rarer class
        logits = logits + np.tanh(logits / 2) * np.minimum((slopes**2).sum(axis=1), 1) / 2
    signal, background = pooled * expit([logits, -logits]) * cells.scales[:, :size]
    amounts = (
        np.array([amount(index) for index in range(len(rich.parts))]) if len(rich.parts) > 1 else np.ones((1, size))
    )
    backgrounds = {name: np.zeros(size) for name in cells.sums.owners}
    for name, share in zip(rich.owners, amounts / amounts.sum(axis=0), strict=True):
        backgrounds[name] += background * share
    return SmoothFit(signal, backgrounds, pooled, logits, slopes)
