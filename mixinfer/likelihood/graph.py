"""The rates as layers of flat arrays, and their evaluation in NumPy and PyTensor.

Node 0 is the constant 1, and node 1 takes any parameter that moves nothing. The other parameters' values follow, and
then the nodes of each layer in turn. Each of those is a function of a sum of terms, and each term is a coefficient
times two earlier nodes. The compiled kernel reads the same layers.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mixinfer.support.validation import Array

# A POLYNOMIALS node is no sum. It is the product of its terms, each a polynomial of degree 6 with constant term 1.
SAME, EXP, LOG, RECIPROCAL, LOGISTIC, POSITIVE_PART, SMOOTH_SIZE, POLYNOMIALS = range(8)
SPARE = 1  # the node of any parameter that moves nothing
DENSE_ENTRIES = 12  # for each term; a dense product does this many in the time of one sparse one
SMALL_MATRIX = 4000  # entries; not worth importing scipy.sparse for


def _smooth_size(xp: Any, values: Any) -> Any:
    """|x| beyond ±1, and the polynomial within that joins it with two derivatives."""
    square = xp.minimum(values * values, 1.0)
    return square * (15 / 8 + square * (square * (3 / 8) - 10 / 8)) * xp.maximum(abs(values), 1.0)


FUNCTIONS: dict[int, Callable[[Any, Any], Any]] = {
    EXP: lambda xp, values: xp.exp(values),
    LOG: lambda xp, values: xp.log(values),
    RECIPROCAL: lambda xp, values: 1 / values,
    LOGISTIC: lambda xp, values: 1 / (1 + xp.exp(-values)),
    POSITIVE_PART: lambda xp, values: xp.maximum(values, 0.0),
    SMOOTH_SIZE: _smooth_size,
}


def as_index(positions: Array) -> Any:
    """A slice where one will do, as it copies nothing."""
    if len(positions) and positions[-1] - positions[0] == len(positions) - 1 and (np.diff(positions) == 1).all():
        return slice(int(positions[0]), int(positions[-1]) + 1)
    return positions


@dataclass(frozen=True, eq=False)
class Layer:
    """`size` nodes. The other arrays have an entry for each term, in the order of the nodes that they belong to."""

    function: int
    size: int
    targets: Array
    coefficients: Array
    first: Array
    second: Array

    @cached_property
    def starts(self) -> Array:
        return np.searchsorted(self.targets, np.arange(self.size + 1))

    @cached_property
    def _products(self) -> tuple[Any, Any, Any, Array]:
        """The distinct products that the terms need: plain nodes, both factors of the rest, and each term's own."""
        high, low = np.maximum(self.first, self.second), np.minimum(self.first, self.second)
        base = int(high.max(initial=0)) + 1
        keys, columns = np.unique(low * base + high, return_inverse=True)
        low, high = np.divmod(keys, base)
        plain = low == 0
        return as_index(high[plain]), as_index(low[~plain]), as_index(high[~plain]), columns

    @cached_property
    def _dense(self) -> Array | None:
        columns = self._products[3]
        width = int(columns.max(initial=-1)) + 1
        if self.size * width > max(DENSE_ENTRIES * len(columns), SMALL_MATRIX):
            return None
        return np.bincount(self.targets * width + columns, self.coefficients, self.size * width).reshape(self.size, -1)

    @cached_property
    def _matrix(self) -> Any:
        if self._dense is not None:
            return self._dense
        from scipy.sparse import csr_array

        return csr_array((self.coefficients, self._products[3], self.starts))

    def evaluate(self, xp: Any, nodes: Any) -> Any:
        """This layer's nodes from the earlier ones, each with shape (nodes, points)."""
        if self.function == POLYNOMIALS:
            return self._polynomials(xp, nodes)
        plain, first, second, columns = self._products
        if _is_empty(first):
            products = nodes[plain]
        else:
            products = nodes[first] * nodes[second]
            products = products if _is_empty(plain) else xp.concatenate([nodes[plain], products])
        if xp is np:
            sums = self._matrix @ products
        elif self._dense is not None:
            sums = xp.dot(self._dense, products)
        else:
            sums = self._summed(xp, self.coefficients[:, None] * products[columns])
        return sums if self.function == SAME else FUNCTIONS[self.function](xp, sums)

    def _summed(self, xp: Any, terms: Any) -> Any:
        return xp.inc_subtensor(xp.zeros((self.size, 1))[self.targets], terms)

    def _polynomials(self, xp: Any, nodes: Any) -> Any:
        values = nodes[self.first]
        terms = self.coefficients[:, -1:] * values
        for power in range(4, -1, -1):
            terms += self.coefficients[:, power, None]
            terms *= values
        terms += 1
        if xp is np:
            return np.multiply.reduceat(terms, self.starts[:-1])
        # PyTensor has no product by groups. A polynomial turns negative only for a variation by a large factor.
        signs = 1 - 2 * (self._summed(xp, (terms < 0).astype(float)) % 2)
        return signs * xp.exp(self._summed(xp, xp.log(abs(terms))))


def _is_empty(index: Any) -> bool:
    return not isinstance(index, slice) and not len(index)


@dataclass(frozen=True, eq=False)
class Graph:
    """The last layer holds each bin's background, and then each bin's signal.

    Attributes
    ----------
    inputs
        The node of each row of the parameters.
    cells
        In place of the last layer: the yields of each component of each channel in turn.
    totals
        The layers whose nodes normalize yields, by their place in `layers`, each with the bin of its terms.
    """

    inputs: Mapping[str, int]
    layers: tuple[Layer, ...]
    cells: Layer
    totals: Mapping[int, Array]

    @cached_property
    def offsets(self) -> list[int]:
        """The first node of each layer, and last the number of nodes."""
        return np.cumsum([len(self.inputs) + 2, *(layer.size for layer in self.layers)]).tolist()

    @cached_property
    def terms(self) -> int:
        return sum(len(layer.targets) for layer in self.layers)

    def fill(self, nodes: Array, held: Mapping[int, Array] | None = None) -> Array:
        """Complete `nodes`, whose inputs are set, up to the last layer. The layers in `held` get those values."""
        for index, (layer, start) in enumerate(zip(self.layers[:-1], self.offsets, strict=False)):
            nodes[start : start + layer.size] = held[index] if held and index in held else layer.evaluate(np, nodes)
        return nodes

    def tensor(self, xp: Any, nodes: Any) -> Any:
        """The last layer in PyTensor, from a column of the constant and the inputs."""
        for layer in self.layers[:-1]:
            nodes = xp.concatenate([nodes, layer.evaluate(xp, nodes)])
        return self.layers[-1].evaluate(xp, nodes)

    def bins_moved(self, through_totals: bool) -> tuple[Array, Array]:
        """The first and the last bin that each node moves. The first is above the last if it moves none."""
        bins = self.layers[-1].size // 2
        first, last = np.full(self.offsets[-1], bins), np.full(self.offsets[-1], -1)
        first[-2 * bins :] = last[-2 * bins :] = np.tile(np.arange(bins), 2)
        for index, layer in reversed(list(enumerate(self.layers))):
            if through_totals or index not in self.totals:
                own = self.offsets[index] + layer.targets
                for factors in (layer.first, layer.second):
                    np.minimum.at(first, factors, first[own])
                    np.maximum.at(last, factors, last[own])
        return first, last


def floored(xp: Any, background: Any, signal: Any) -> Any:
    """A bin's rate. To give negative ones zero likelihood instead would let the signal buy prior volume."""
    return xp.maximum(xp.maximum(background, 0.0) + signal, 0.0)
