"""Simulated events in order of score, and how their weights compare with their neighbours'."""

import numpy as np

from mixinfer.support.validation import Array

NEIGHBOURS = 21


def ascending(values: Array) -> tuple[Array, Array]:
    """The order of the values, and the values in it. Equal positive values keep their order.

    NumPy sorts values much faster than indices, so each index rides in the last bits of its value.
    """
    index_bits = (1 << len(values).bit_length()) - 1
    keys = np.clip(values, -1e300, 1e300)  # an infinity with other last bits would be NaN
    order = keys.view(np.int64)
    order &= ~index_bits
    order |= np.arange(len(values))
    keys.sort()
    order &= index_bits
    ordered = values.take(order)
    if (ordered[1:] < ordered[:-1]).any():  # among values that differ only in those bits
        close = _in_runs(np.clip(ordered, -1e300, 1e300).view(np.int64) & ~index_bits)
        mended = close[np.argsort(ordered[close], kind="stable")]
        order[close], ordered[close] = order[mended], ordered[mended]
    return order, ordered


def _in_runs(keys: Array) -> Array:
    """The positions of the keys that equal a neighbour."""
    same = np.pad(keys[1:] == keys[:-1], 1)
    return np.flatnonzero(same[1:] | same[:-1])


def by_score(scores: Array, weights: Array) -> tuple[Array, Array]:
    """Both in order of score. Ties are shuffled by their weights, so the order of the file plays no part."""
    order, scores = ascending(scores)
    weights = weights.take(order)
    if len(tied := _in_runs(scores)):
        shuffled = tied[ascending((weights[tied].view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)).astype(float))[0]]
        runs = np.cumsum(np.append(True, scores[1:] != scores[:-1]), dtype=float)
        weights[tied] = weights[shuffled[ascending(runs[shuffled])[0]]]
    return scores, weights


def typical_sizes(sizes: Array) -> Array:
    """The running geometric mean of each size and its neighbours."""
    width, running = min(NEIGHBOURS, len(sizes)), np.zeros(len(sizes) + 1)
    np.cumsum(np.log(sizes, out=running[1:]), out=running[1:])  # in place, for ten million events
    smooth = np.pad(running[width:] - running[:-width], ((width - 1) // 2, width // 2), mode="edge")
    return np.exp(np.divide(smooth, width, out=smooth), out=smooth)
