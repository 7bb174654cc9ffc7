"""The joint density of counts and parameters, for many cases at once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixinfer.likelihood.data import Data
from mixinfer.likelihood.model import Likelihood
from mixinfer.likelihood.space import Space
from mixinfer.support.validation import Array

BLOCK = 25_000  # numbers in one temporary array; more would leave the processor's cache


def blocks(count: int, numbers_each: int) -> Iterator[slice]:
    step = max(1, BLOCK // max(numbers_each, 1))
    return (slice(start, start + step) for start in range(0, count, step))


def soft_floor(values: Array, softness: float) -> tuple[Array, Array, Array]:
    """max(values, 0) with its corner rounded over `softness` events; its slope; and a curvature for Newton's steps.

    The true curvature dies away so fast that a step from nearby would shoot past the corner.
    """
    if not softness:
        return np.maximum(values, 0), (values >= 0) * 1.0, np.zeros(1)
    root = np.hypot(values, softness)
    floor = np.where(values > 0, values + root, softness**2 / (root + np.abs(values))) / 2
    return floor, floor / root, softness / root**2 / 2


@dataclass(frozen=True, eq=False)
class Cases:
    """Each case is one experiment of `data` at one value of `t`. Points v in the `space` have shape (rows, cases).

    A search can round the floors' corners by a `softness`.
    """

    model: Likelihood
    space: Space
    data: Data
    t: Array
    softness: float = 0.0

    @classmethod
    def of(cls, model: Likelihood, counts: Array, t: Array, space: Space | None = None) -> Cases:
        """For one experiment's counts, or those of each case; by default in the coordinates of the integrals."""
        return cls(model, space or model.space, Data.repeated(counts, len(t)) if counts.ndim == 1 else Data(counts), t)

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, some: Any) -> Cases:
        return Cases(self.model, self.space, self.data[some], self.t[some], self.softness)

    def prior_terms(self, v: Array) -> tuple[Array, Array]:
        """The values, and each row's log density, for points of shape (rows, cases, points)."""
        x, terms = self.space.evaluate(v.reshape(len(v), v.shape[1] * v.shape[2]))
        terms = terms.reshape(v.shape)
        if self.data.auxiliary is not None:
            terms = terms + self.data.auxiliary.T[..., None] * self.model.values.statistics(x).reshape(v.shape)
        return x.reshape(v.shape), terms

    def log_density(self, v: Array) -> Array:
        """log(likelihood · prior) with shape (cases, points); −inf where it is undefined."""
        with np.errstate(all="ignore"):
            x, terms = self.prior_terms(v)
            if self.softness:
                background, signal = self.model.parts(np, np.repeat(self.t, v.shape[2]), x.reshape(len(v), -1))
                rates = soft_floor(soft_floor(background, self.softness)[0] + signal, self.softness)[0]
                total = self.model.poisson(self.data.counts, rates.reshape(-1, *v.shape[1:]))
            else:
                total = self.model.log_likelihood(self.data.counts, self.t[:, None], x)
            total += terms.sum(axis=0)
        if len(rows := self.space.boxed):
            lower, upper = self.space.box[:, rows, None]
            total[((v[rows] < lower) | (v[rows] > upper)).any(axis=0)] = -np.inf
        total[~(total < np.inf)] = -np.inf
        return total
