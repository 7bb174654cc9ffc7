"""All of a model's parameters as one vector v, of shape (rows, points), with a log density for each entry."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mixinfer.likelihood.graph import as_index
from mixinfer.likelihood.parameters import Parameter
from mixinfer.priors import Gamma, LogNormal, Normal, Prior, TruncatedNormal
from mixinfer.priors.restricted import Restricted
from mixinfer.support.validation import Array

FAR = 4.0  # standard deviations; a bound beyond this hardly changes a prior's shape
STACKED = (Gamma, LogNormal, Normal)  # families that take columns


class Space(ABC):
    """`centre` and `width` say roughly where each row lies. It stays within `box`, and is undefined past `walls`.

    `blocks` holds priors with their rows; a prior of several rows holds columns.
    """

    centre: Array
    width: Array

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        sizes = [len(each.rows) for each in parameters]
        self.size = sum(sizes)
        self.domain = np.repeat(np.reshape([each.domain for each in parameters], (-1, 2)), sizes, axis=0).T[..., None]
        self.blocks = [(prior, as_index(rows)) for prior, rows in stacked(parameters)]
        self.box, self.walls = (np.full((2, self.size, 1), math.inf) * [[[-1]], [[1]]] for _ in range(2))

    @cached_property
    def boxed(self) -> Array:
        """The rows whose box has a side."""
        return np.flatnonzero(np.isfinite(self.box).any(axis=(0, 2)))

    def scales(self, v: Array) -> Array:
        """The lengths over which the rates are nearly straight."""
        return self.room(v)

    def room(self, v: Array) -> Array:
        """The same for the log density."""
        return np.minimum(self.width, np.minimum(v - self.walls[0], self.walls[1] - v))

    @abstractmethod
    def values(self, v: Array) -> Array:
        """The parameters' values."""

    @abstractmethod
    def evaluate(self, v: Array) -> tuple[Array, Array]:
        """The values, and each one's term in the log density, which is NaN or −inf out of range."""

    @abstractmethod
    def coordinates(self, x: Array) -> Array:
        """Undoes `values`."""

    def _by_block(self, function: Any, *arrays: Array) -> Array:
        if len(self.blocks) == 1:
            return function(self.blocks[0][0], *arrays)
        found = np.empty(arrays[0].shape)
        for prior, rows in self.blocks:
            found[rows] = function(prior, *(each[rows] for each in arrays))
        return found


def stacked(parameters: Sequence[Parameter]) -> Iterator[tuple[Prior, Array]]:
    """Each family's priors as one."""
    groups: dict[Any, list[tuple[Prior, int, int]]] = {}
    start = 0
    for each in parameters:
        key = type(each.prior) if type(each.prior) in STACKED else start
        groups.setdefault(key, []).append((each.prior, start, len(each.rows)))
        start += len(each.rows)
    for family, members in groups.items():
        rows = np.array([row for _, start, size in members for row in range(start, start + size)])
        if len(members) == 1:
            yield members[0][0], rows
            continue
        columns = np.empty((2, len(rows), 1))
        for (prior, _, size), end in zip(members, np.cumsum([size for *_, size in members]), strict=True):
            columns[0, end - size : end], columns[1, end - size : end] = prior.mean, prior.sd
        yield family(*columns), rows


class Coordinates(Space):
    """Coordinates in which each prior is roughly normal, for integrals."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        super().__init__(parameters)
        self.blocks = [pair for block in self.blocks for pair in self._by_bounds(*block)]
        self.centre, self.width = np.empty((2, self.size, 1))
        for prior, rows in self.blocks:
            self.centre[rows], self.width[rows] = prior.centre_and_width
            self.walls[0, rows] = prior.lowest_coordinate
            for side, own in enumerate((prior.lower, prior.upper)):
                if (cut := self.domain[side, rows] != own).any():
                    self.box[side, rows] = np.where(
                        cut, prior.coordinate(self.domain[side, rows]), self.box[side, rows]
                    )

    def _by_bounds(self, prior: Prior, rows: Any) -> Iterator[tuple[Prior, Any]]:
        """Near bounds get coordinates of their own. Far ones only put a box around the prior's."""
        lower, upper = self.domain[:, rows]
        if (lower == prior.lower).all() and (upper == prior.upper).all():
            yield prior, rows
            return
        with np.errstate(all="ignore"):
            near = ((lower > prior.quantile(np.array(-FAR))) | (upper < prior.quantile(np.array(FAR))))[:, 0]
        bounds = np.where(near[:, None], np.hstack([lower, upper]), [prior.lower, prior.upper])
        distinct, which = np.unique(bounds, axis=0, return_inverse=True)
        for index, pair in enumerate(distinct.tolist()):
            own, part = which == index, prior
            if not own.all():
                part = type(prior)(*(np.broadcast_to(each, lower.shape)[own] for each in (prior.mean, prior.sd)))  # type: ignore[call-arg]
            whole = pair == [prior.lower, prior.upper]
            yield part if whole else Restricted(part, *pair), as_index(np.arange(self.size)[rows][own])

    def values(self, v: Array) -> Array:
        return self._by_block(lambda prior, own: prior.value(own), v)

    def coordinates(self, x: Array) -> Array:
        return self._by_block(lambda prior, own: prior.coordinate(own), x)

    def evaluate(self, v: Array) -> tuple[Array, Array]:
        x = self.values(v)
        return x, self._by_block(lambda prior, *own: prior.log_density(*own), v, x)

    def draw(self, rng: np.random.Generator, points: int) -> Array:
        """Values from the priors. An improper prior gives its typical value."""
        x = np.empty((self.size, points))
        for prior, rows in self.blocks:
            x[rows] = prior.draw(rng, (len(self.centre[rows]), points))
        return x.clip(*self.domain)


class Values(Space):
    """The values themselves, with the priors as constraint terms, for fits. A free parameter has no term.

    `centre` holds the nominal values, and `start` those at which the terms are highest.
    """

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        super().__init__(parameters)
        self.centre, self.width = np.empty((2, self.size, 1))
        (self.counted, self.free), start = np.zeros((2, self.size, 1), dtype=bool), 0
        for each in parameters:
            self.centre[start : (start := start + len(each.rows))] = each.nominal
        self.box, self.start = self.domain.copy(), self.centre.copy()
        for prior, rows in self.blocks:
            self.counted[rows], self.free[rows] = prior.counted, prior.is_free
            if prior.is_free:
                self.width[rows] = np.minimum(np.maximum(np.abs(self.centre[rows]), 1e-3 * min(prior.sd, 1)), prior.sd)
                continue
            self.width[rows] = prior.sd
            if not isinstance(prior, Normal | TruncatedNormal):
                self.walls[:, rows] = np.array([prior.lower, prior.upper])[:, None, None]
                self.start[rows] = np.where(prior.measured > 0, prior.measured, self.centre[rows])
        margin = 1e-9 * np.minimum(self.width, np.abs(self.start))
        self.box = self.box.clip(self.walls[0] + margin, self.walls[1] - margin)

    def values(self, v: Array) -> Array:
        return v

    def coordinates(self, x: Array) -> Array:
        return x

    def scales(self, v: Array) -> Array:
        return np.where(self.free, np.maximum(self.width, np.abs(v)), self.width)

    def evaluate(self, v: Array) -> tuple[Array, Array]:
        return v, self._by_block(lambda prior, x: 0 * x if prior.is_free else prior.log_constraint(x), v)

    def statistics(self, x: Array) -> Array:
        """What an auxiliary measurement multiplies in each constraint term."""
        return np.where(self.counted, np.log(np.where(self.counted, x, 1.0)), x)
