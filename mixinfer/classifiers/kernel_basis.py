"""Constant, linear and Gaussian-kernel terms (equation 5 of the paper), in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from mixinfer.support.validation import Array

# The search keeps about 0.3 of the events, and makes most of its fits with up to 512 kernels of 4 bytes.
CACHE_BYTES_PER_EVENT = 640
LEAST_CACHE_BYTES = 37 * 2**20  # the same at 15,000 rows, below which the search keeps all, with its matrices
CACHE_BYTES = 400 * 2**20  # the most; kernels that do not fit are computed again, which costs only time
_BLOCK_BYTES = 2**19  # a block stays in the processor's cache between its product and its exponential
_MOST_BLOCK_ROWS = 1024  # short sums, added up in double precision, keep rounding below the solver's tolerance
_LOWEST_EXPONENT = -40.0  # subnormal numbers slow a processor many times over


@dataclass(frozen=True, eq=False)
class KernelBasis:
    """The functions 1, x and exp(−|x·metric − centre|² / 2σ²), in that order.

    Attributes
    ----------
    metric
        Of shape (features, directions); the identity in the paper.
    centres
        Of shape (centres, directions), already multiplied by the metric.
    sigma
        The kernel's width.
    """

    metric: Array
    centres: Array
    sigma: float

    @property
    def n_linear(self) -> int:
        """The number of terms before the kernels."""
        return 1 + len(self.metric)

    def kernels(self, points: Array) -> Array:
        """The kernels at points that are already multiplied by the metric."""
        return gaussian(lifted(points), self.exponents())

    def exponents(self) -> Array:
        """The matrix that takes `lifted` points to the exponents of their kernels."""
        squares = (self.centres**2).sum(axis=1)
        return np.vstack([self.centres.T, -squares / 2, np.full_like(squares, -0.5)]) / self.sigma**2


def lifted(points: Array) -> Array:
    """Points with 1 and their squared length appended, so that one product gives all squared distances."""
    return np.column_stack([points, np.ones(len(points), points.dtype), np.einsum("ij,ij->i", points, points)])


def gaussian(lifted_points: Array, exponents: Array, out: Array | None = None) -> Array:
    """The kernel matrix, of shape (points, centres)."""
    out = np.matmul(lifted_points, exponents, out=out)
    if out.min(initial=0) < _LOWEST_EXPONENT:
        np.clip(out, _LOWEST_EXPONENT, 0, out=out)
    return np.exp(out, out=out)


def cache_for(events: int) -> int:
    """The bytes of kernels and matrices that a fit may keep. They follow the events alone, and not the centres."""
    return min(max(CACHE_BYTES_PER_EVENT * events, LEAST_CACHE_BYTES), CACHE_BYTES)


class Design:
    """A basis at many rows, in their precision. It keeps up to `cache` bytes of kernels, and recomputes the rest."""

    def __init__(self, basis: KernelBasis, X: Array, *, cache: int | None = None) -> None:
        cache = cache_for(len(X)) if cache is None else cache
        self.basis = basis
        width = len(basis.centres)
        self._X, self._block_rows = X, min(_BLOCK_BYTES // (X.itemsize * width) + 1, _MOST_BLOCK_ROWS)
        self._lifted = lifted(X @ basis.metric.astype(X.dtype))
        self._exponents = basis.exponents().astype(X.dtype)
        self._cached = np.empty((min(len(X), cache // (X.itemsize * width)), width), X.dtype)
        for rows in self._slices(0, len(self._cached)):
            gaussian(self._lifted[rows], self._exponents, out=self._cached[rows])

    def times(self, coefficients: Array) -> Array:
        """The logit at each row."""
        linear, kernel = np.split(coefficients.astype(self._X.dtype), [self.basis.n_linear])
        sums = [self._cached @ kernel, *(block @ kernel for _, block in self._uncached_blocks())]
        return np.concatenate(sums) + self._X @ linear[1:] + linear[0]

    def transposed_times(self, values: Array) -> Array:
        """The sum over rows of each function times that row's value."""
        cached = ((rows, self._cached[rows]) for rows in self._slices(0, len(self._cached)))
        sums = np.zeros(len(self.basis.centres))
        for rows, block in chain(cached, self._uncached_blocks()):
            sums += values[rows] @ block
        return np.concatenate([[values.sum(dtype=float)], values @ self._X, sums])

    def rows(self, index: Array) -> Array:
        """Some rows of the matrix, in double precision. `index` is in rising order."""
        cached, other = np.split(index, [np.searchsorted(index, len(self._cached))])
        matrix = np.ones((len(index), self.basis.n_linear + len(self.basis.centres)))
        matrix[:, 1 : self.basis.n_linear] = self._X[index]
        matrix[: len(cached), self.basis.n_linear :] = self._cached[cached]
        matrix[len(cached) :, self.basis.n_linear :] = gaussian(self._lifted[other], self._exponents)
        return matrix

    def _slices(self, start: int, stop: int) -> Iterator[slice]:
        return (slice(at, min(at + self._block_rows, stop)) for at in range(start, stop, self._block_rows))

    def _uncached_blocks(self) -> Iterator[tuple[slice, Array]]:
        for rows in self._slices(len(self._cached), len(self._X)):
            yield rows, gaussian(self._lifted[rows], self._exponents)
