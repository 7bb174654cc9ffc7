"""Cells in several variables: their smooth ratio of signal to background, and thin ones merged with their like."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import expit, ndtri

from mixinfer.support.validation import Array
from mixinfer.templates.merging import Filling
from mixinfer.templates.ratio_fit import fit_ratio, quadratic_spline
from mixinfer.templates.sums import ChannelSums, Sums

# Added to each category's background, or the categories that are empty by chance would rank highest.
CATEGORY_EVENTS = 3.0


@dataclass(frozen=True)
class GridFit:
    """The logit of the signal's share in each cell, for classes of equal size, with its variance.

    `cost` is Akaike's criterion. `units` are the weights that count as one event of each class.
    """

    logits: Array
    variances: Array
    cost: float
    units: Array


def fit_grid(sums: ChannelSums, shape: tuple[int, ...], axes: Sequence[int], categories: Sequence[int] = ()) -> GridFit:
    """A spline along each of `axes`, with their pairwise products, and a level for each of `categories`.

    A cell's own ratio would not do: cells sorted by it collect the downward fluctuations of the background.
    """
    assert sums.signal is not None
    classes = sums.signal, sums.background()
    yields = np.array([each.yields.clip(0) for each in classes])
    # Classes of equal size put the best-known part of the fit where the signal is.
    units = yields.sum(axis=1) / min(1e6, *(each.yields.sum() ** 2 / each.variances.sum() for each in classes))
    events, index = yields / units[:, None], np.unravel_index(np.arange(len(sums)), shape)
    offsets, scores = np.zeros(len(sums)), []
    for axis in categories:
        signal, background = (np.bincount(index[axis], each) for each in yields)
        heavy = CATEGORY_EVENTS * classes[1].weight
        offsets += np.log((signal + 1e-9 * signal.sum()) / (background + heavy) * units[1] / units[0])[index[axis]]
    blocks = [(np.ones((len(sums), 1)), np.zeros((0, 1)))]
    for axis in (axis for axis in axes if shape[axis] > 1):
        shares = np.bincount(index[axis], events.sum(axis=0)) + 0.5
        scores.append(ndtri((np.cumsum(shares) - shares / 2) / shares.sum())[index[axis]])
        blocks.append(quadratic_spline(scores[-1]))
    for first, second in combinations(scores, 2):
        products = [first**i * second**j / 3 ** (i + j - 2) for i in (1, 2) for j in (1, 2)]
        blocks.append((np.column_stack(products), np.eye(4)))
    design, filled = np.hstack([terms for terms, _ in blocks]), events.any(axis=0)
    ends, penalty = np.cumsum([terms.shape[1] for terms, _ in blocks]), np.zeros((design.shape[1],) * 2)
    for end, (terms, differences) in zip(ends, blocks, strict=True):
        penalty[end - terms.shape[1] : end, end - terms.shape[1] : end] = differences.T @ differences
    fit = fit_ratio(events[0, filled], events[1, filled], offsets[filled], design[filled], penalty)
    logits, variances = design @ fit.coefficients + offsets, ((design @ fit.spread) ** 2).sum(axis=1)
    freedom = events.sum(axis=0) * expit(logits) * expit(-logits) @ variances
    deviance = 2 * (events * np.logaddexp(0, [-logits, logits])).sum()
    return GridFit(logits, variances, float(deviance + 2 * freedom), units)


def cell_logits(sums: ChannelSums, shape: tuple[int, ...], categories: Sequence[int] = ()) -> Array:
    """What cells are ranked by. Without a signal, the sparsest background comes last, as in a score."""
    if sums.signal is None:
        return -np.log(np.abs(sums.background().sizes) + 1e-300)
    return fit_grid(sums, shape, [axis for axis in range(len(shape)) if axis not in categories], categories).logits


def ranks(values: Array) -> Array:
    return values.argsort(kind="stable").argsort()


def ranked_bins(targets: Array, logits: Array, signal: Sums | None) -> Array:
    """The rank of each bin, by the mean logit of the cells that `targets` puts in it."""
    weights = np.ones(len(logits)) if signal is None else signal.sizes + 1e-9 * signal.sizes.max()
    return ranks(np.bincount(targets, weights * logits) / np.bincount(targets, weights))


def regions(
    sums: ChannelSums, shape: tuple[int, ...], logits: Array, enough: float, categories: Sequence[int] = ()
) -> Array:
    """The region of each cell, numbered by rising `logits`, such that each region is a complete bin.

    From the highest cell down, a region takes in the free neighbour that is most like it. One that runs out of
    those joins the neighbouring region that is most like it.
    """
    rank = ranks(logits)
    rule, layout = Filling(sums.gathered(rank), enough, {}), np.arange(len(sums)).reshape(shape)
    for axis in categories:  # these have no order but that of their ratios
        others = tuple(each for each in range(len(shape)) if each != axis)
        layout = layout.take(logits.reshape(shape).mean(axis=others).argsort(kind="stable"), axis)
    columns, neighbours = rule.columns[..., rank], _neighbours(layout)
    alone, filled, region = rule(columns), columns.any(axis=(0, 1)), np.full(len(sums), -1)

    def grown(seed: int) -> Iterator[int]:
        """The cells of a new region, the last of which may belong to an older one."""
        summed, queue = np.zeros_like(columns[..., :1]), [(False, 0.0, seed)]
        while queue:
            cell = heapq.heappop(queue)[-1]
            if region[cell] == seed:
                continue
            taken = region[cell] >= 0
            yield cell
            summed += columns[..., cell, None]
            if taken or (filled[cell] and rule(summed)[0]):
                return
            region[cell] = seed
            for each in neighbours[cell]:
                heapq.heappush(queue, (bool(region[each] >= 0), abs(logits[each] - logits[seed]), each))

    for seed in np.argsort(-rank).tolist():
        if region[seed] < 0:
            cells = [seed] if alone[seed] else list(grown(seed))
            region[cells] = region[cells[-1]] if region[cells[-1]] >= 0 else seed
    targets = np.unique(region, return_inverse=True)[1]
    return ranked_bins(targets, logits, sums.signal)[targets]


def merged_note(regions: Array) -> tuple[str, ...]:
    count, cells = int(regions.max()) + 1, len(regions)
    return (f"Thin cells were merged with their like, which leaves {count} of {cells}.",) if count < cells else ()


def _neighbours(layout: Array) -> list[list[int]]:
    """For each cell, those that share a face with it."""
    found: list[list[int]] = [[] for _ in range(layout.size)]
    for axis in range(layout.ndim):
        along = np.moveaxis(layout, axis, 0)
        for first, second in zip(along[:-1].ravel().tolist(), along[1:].ravel().tolist(), strict=True):
            found[first].append(second)
            found[second].append(first)
    return found
