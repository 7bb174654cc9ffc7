"""Simulated events in order of score, and how their weights compare with their neighbours'."""

from collections.abc import Callable

import numpy as np

from mixinfer.support.blocks import in_blocks
from mixinfer.support.validation import Array

NEIGHBOURS = 21  # enough that one heavy event moves their mean little, and few enough to follow a falling spectrum
SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, as in Fibonacci hashing


def ascending(values: Array) -> tuple[Array, Array]:
    """The order of the values, and the values in it. Equal positive values keep their order.

    Each index rides in the last bits of its value, which takes a third of the time of `np.argsort` on ten million.
    """
    index_bits, order = (1 << len(values).bit_length()) - 1, np.empty(len(values), np.int64)

    def rounded(values: Array) -> Array:
        return np.clip(values, -1e300, 1e300).view(np.int64) & ~index_bits  # an infinity with an index would be NaN

    in_blocks(lambda rows: np.add(rounded(values[rows]), np.arange(rows.start, rows.stop), order[rows]), len(values))
    order.view(float).sort()
    order &= index_bits
    ordered = _taken(values, order)
    # Values that differ only in those bits may be out of order.
    if (ordered[1:] < ordered[:-1]).any():
        close = _in_runs(rounded, ordered)
        mended = close[np.argsort(ordered[close], kind="stable")]
        order[close], ordered[close] = order[mended], ordered[mended]
    return order, ordered


def _taken(values: Array, order: Array) -> Array:
    taken = np.empty_like(values)
    in_blocks(lambda rows: values.take(order[rows], out=taken[rows], mode="clip"), len(order))
    return taken


def _in_runs(key: Callable[[Array], Array], values: Array) -> Array:
    """The positions of the values whose key equals a neighbour's."""
    same = np.zeros(len(values) + 1, dtype=bool)

    def compare(rows: slice) -> None:
        keys = key(values[rows.start : rows.stop + 1])
        same[1:][rows] = keys[1:] == keys[:-1]

    in_blocks(compare, len(values) - 1)
    return np.flatnonzero(same[1:] | same[:-1])


def by_score(scores: Array, weights: Array) -> tuple[Array, Array]:
    """Both in order of score. Ties are shuffled by their weights, so the order of the file plays no part."""
    order, scores = ascending(scores)
    weights = _taken(weights, order)
    if len(tied := _in_runs(np.asarray, scores)):
        shuffled = ascending((weights[tied].view(np.uint64) * SCRAMBLE).astype(float))[0]
        values = scores[tied]
        runs = np.cumsum(np.append(True, values[1:] != values[:-1]), dtype=float)
        weights[tied] = weights[tied[shuffled[ascending(runs[shuffled])[0]]]]
    return scores, weights


def typical_sizes(weights: Array) -> Array:
    """The running geometric mean of the size of each weight and its neighbours."""
    width, smooth = min(NEIGHBOURS, len(weights)), np.empty(len(weights))
    first, windows = (width - 1) // 2, len(weights) - width + 1

    def fill(rows: slice) -> None:
        running = np.cumulative_sum(np.log(np.abs(weights[rows.start : rows.stop + width - 1])), include_initial=True)
        np.exp((running[width:] - running[:-width]) / width, out=smooth[first:][rows])

    in_blocks(fill, windows)
    smooth[:first], smooth[first + windows :] = smooth[first], smooth[first + windows - 1]
    return smooth
