"""A graph's layers in compiled code: forwards for the values, and backwards for the gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mixinfer.likelihood.compiled.lanes import LANES, exp, if_less, inner, lanes, load, log, store
from mixinfer.likelihood.graph import EXP, LOG, LOGISTIC, POLYNOMIALS, POSITIVE_PART, RECIPROCAL, SAME, Layer
from mixinfer.support.validation import Array


class Tape(NamedTuple):
    """All layers end to end. The terms of a node run from its entry of `starts` to the next."""

    layers: Array  # rows of: the function, the first node, the end, whether any term has two factors
    starts: Array
    first: Array
    second: Array  # for a polynomial, its row in `polynomials`
    coefficients: Array
    polynomials: Array


class Scratch(NamedTuple):
    """Each node's value, its function's derivative, and the derivative of the result by it."""

    nodes: Array
    slopes: Array
    pulls: Array


def pack(inputs: int, layers: Sequence[Layer]) -> Tape:
    """`inputs` counts the constant node too."""
    ends = inputs + np.cumsum([each.size for each in layers])
    table = [(each.function, end - each.size, end, each.second.any()) for each, end in zip(layers, ends, strict=True)]
    counts = np.concatenate([np.zeros(inputs + 1, dtype=int), *(np.diff(each.starts) for each in layers)])
    polynomial = np.concatenate([np.full(len(each.first), each.function == POLYNOMIALS) for each in layers])
    first, second = (np.concatenate([getattr(each, side) for each in layers]) for side in ("first", "second"))
    second[polynomial] = np.arange(polynomial.sum())
    return Tape(
        np.array(table, dtype=np.int64),
        np.cumsum(counts).astype(np.uint32),
        first.astype(np.uint32),
        second.astype(np.uint32),
        np.concatenate([each.coefficients.reshape(len(each.first), -1)[:, 0] for each in layers if len(each.first)]),
        np.concatenate(
            [np.empty((0, 6)), *(each.coefficients for each in layers if each.function == POLYNOMIALS)]
        ).copy("C"),
    )


def aligned(*shape: int) -> Array:
    """Zeros with a last axis of lanes, whose rows each start a cache line."""
    size = int(np.prod(shape)) * LANES
    room = np.zeros(size + 8)
    start = -room.ctypes.data // 8 % 8
    return room[start : start + size].reshape(*shape, LANES)


def scratch_for(tape: Tape) -> Scratch:
    scratch = Scratch(*aligned(3, len(tape.starts) - 1))
    scratch.nodes[0] = 1
    return scratch


@inner
def _apply(function: int, x: Any) -> tuple[Any, Any]:
    """The function's value and its derivative."""
    if function == EXP:
        value = exp(x)
        return value, value
    if function == LOG:
        return log(x), 1.0 / x
    if function == RECIPROCAL:
        value = 1.0 / x
        return value, 0.0 - value * value
    if function == LOGISTIC:
        value = 1.0 / (1.0 + exp(0.0 - x))
        return value, value * (1.0 - value)
    if function == POSITIVE_PART:
        return if_less(0.0, x, x, 0.0), if_less(0.0, x, 1.0, 0.0)
    square, sign = x * x, if_less(x, 0.0, -1.0, 1.0)
    size = square * (15 / 8 + square * (square * (3 / 8) - 10 / 8))
    slope = x * (15 / 4 + square * (square * (9 / 4) - 5.0))
    return if_less(square, 1.0, size, sign * x), if_less(square, 1.0, slope, sign)


@inner
def forward(tape: Tape, scratch: Scratch) -> None:
    layers, starts, first, second, coefficients, polynomials = tape
    nodes, slopes, pulls = scratch
    for node in range(layers[0, 1]):
        store(pulls, node, lanes(0.0))
    for layer in range(len(layers)):
        function = layers[layer, 0]
        for node in range(layers[layer, 1], layers[layer, 2]):
            total = lanes(function == POLYNOMIALS)
            if function == POLYNOMIALS:
                for term in range(starts[node], starts[node + 1]):
                    x, row = load(nodes, first[term]), second[term]
                    value = x * polynomials[row, 5]
                    for power in range(4, -1, -1):
                        value = (value + polynomials[row, power]) * x
                    total += total * value
            elif layers[layer, 3]:
                for term in range(starts[node], starts[node + 1]):
                    total += coefficients[term] * load(nodes, first[term]) * load(nodes, second[term])
            else:
                for term in range(starts[node], starts[node + 1]):
                    total += coefficients[term] * load(nodes, first[term])
            if function != SAME and function != POLYNOMIALS:
                total, slope = _apply(function, total)
                store(slopes, node, slope)
            store(nodes, node, total)
            store(pulls, node, lanes(0.0))


@inner
def backward(tape: Tape, scratch: Scratch) -> None:
    """Carry the pulls on the last nodes back to the inputs."""
    layers, starts, first, second, coefficients, polynomials = tape
    nodes, slopes, pulls = scratch
    for layer in range(len(layers) - 1, -1, -1):
        function = layers[layer, 0]
        for node in range(layers[layer, 1], layers[layer, 2]):
            pull = load(pulls, node)
            if function != SAME:
                pull *= load(nodes if function == POLYNOMIALS else slopes, node)
            if function == POLYNOMIALS:
                for term in range(starts[node], starts[node + 1]):
                    source, row = first[term], second[term]
                    x, slope = load(nodes, source), lanes(polynomials[row, 5])
                    value = slope * x + polynomials[row, 4]
                    for power in range(3, -1, -1):
                        slope, value = slope * x + value, value * x + polynomials[row, power]
                    store(pulls, source, load(pulls, source) + pull * (slope * x + value) / (value * x + 1.0))
            elif layers[layer, 3]:
                for term in range(starts[node], starts[node + 1]):
                    one, other, weight = first[term], second[term], coefficients[term] * pull
                    store(pulls, one, load(pulls, one) + weight * load(nodes, other))
                    store(pulls, other, load(pulls, other) + weight * load(nodes, one))
            else:
                for term in range(starts[node], starts[node + 1]):
                    source = first[term]
                    store(pulls, source, load(pulls, source) + coefficients[term] * pull)


@inner
def log_likelihood(tape: Tape, scratch: Scratch, counts: Array, exposure: float) -> Any:
    """Poisson log L relative to that of rates equal to the counts. Its gradient is left in the inputs' pulls."""
    forward(tape, scratch)
    nodes, _, pulls = scratch
    total, bins = lanes(0.0), len(counts)
    for index in range(bins):
        node, count = len(nodes) - 2 * bins + index, counts[index]
        background = load(nodes, node)
        rate = exposure * (if_less(background, 0.0, 0.0, background) + load(nodes, node + bins))
        if count > 0:
            ratio = rate * (1 / count)
            total += count * log(ratio) + (count - rate)
            pull = exposure / ratio - exposure
        else:
            total -= if_less(rate, 0.0, 0.0, rate)
            pull = if_less(rate, 0.0, 0.0, -exposure)
        store(pulls, node, if_less(background, 0.0, 0.0, pull))
        store(pulls, node + bins, pull)
    backward(tape, scratch)
    return total
