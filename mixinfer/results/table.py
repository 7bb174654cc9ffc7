"""Log-likelihoods at nodes, for one experiment or many, and their interpolation."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.support.validation import Array

STENCIL = 6  # nodes under each interpolating polynomial
FINE_STEPS = 64  # between two nodes, in the search for a peak
PLATEAU_SLOPE = 0.02  # in u; a tail that changes less than this counts as level
SLOWEST_FALL = -1.5  # in u; at −1 the integral is infinite
ZERO_DEPTH = 100.0  # L(0) is held to the full tolerance unless it lies further below the peak than this


@dataclass(frozen=True)
class Axis:
    """A coordinate u in which log L is smooth: logarithmic towards each finite pole.

    With no pole it is asinh((t − centre) / width), so that power-law tails are straight lines either way.
    """

    low_pole: float = -math.inf
    high_pole: float = math.inf
    centre: float = 0.0
    width: float = 1.0

    def forward(self, t: Array) -> Array:
        low, high = math.isfinite(self.low_pole), math.isfinite(self.high_pole)
        if not (low or high):
            return np.arcsinh((t - self.centre) / self.width)
        with np.errstate(divide="ignore"):
            return np.log((t - self.low_pole if low else 1) / (self.high_pole - t if high else 1))

    def backward(self, u: Array) -> Array:
        low, high = math.isfinite(self.low_pole), math.isfinite(self.high_pole)
        if low and high:
            return self.low_pole + (self.high_pole - self.low_pole) / (1 + np.exp(-u))
        if low:
            return self.low_pole + np.exp(u)
        return self.high_pole - np.exp(-u) if high else self.centre + self.width * np.sinh(u)


@dataclass(frozen=True, eq=False)
class Table:
    """log L with shape (experiments, nodes), up to a constant for each experiment.

    `errors` has the same shape, and covers each node and the intervals beside it. Within `bounds` but past
    the nodes, log L continues as a straight line in u, which is only good enough for the tails of integrals.
    """

    axis: Axis
    bounds: tuple[float, float]
    nodes: Array
    values: Array
    errors: Array
    depth: float = 0.0  # below each peak, down to which the tolerance was asked for
    growth: float = math.inf  # the depth from which the error was allowed to grow in proportion

    @cached_property
    def u(self) -> Array:
        return self.axis.forward(self.nodes)

    def _divided_differences(self, values: Array) -> list[Array]:
        """Newton's divided differences, by order."""
        orders = [values]
        for order in range(1, STENCIL + 1):
            last = orders[-1]
            orders.append((last[:, 1:] - last[:, :-1]) / (self.u[order:] - self.u[:-order]))
        return orders

    @cached_property
    def _differences(self) -> list[Array]:
        return self._divided_differences(self.values)

    def _first_node(self, interval: Array) -> Array:
        return np.minimum(np.maximum(interval - (STENCIL // 2 - 1), 0), len(self.nodes) - STENCIL)

    @cached_property
    def end_slopes(self) -> Array:
        """d log L / du past the first and the last node; shape (experiments, 2)."""
        slopes = self._differences[1][:, [0, -1]]
        # A rough deep node can make the last step rise. Then the mean fall from the peak stands in for it.
        distances = self.u[self.values.argmax(axis=1), None] - self.u[[0, -1]]
        mean_slopes = self.depths()[:, [0, -1]] / np.where(distances == 0, 1, distances)
        slopes = np.where((slopes * [-1, 1] > 0) & (distances != 0), mean_slopes, slopes)
        return np.where(np.abs(slopes) < PLATEAU_SLOPE, 0.0, slopes)

    @property
    def levels_off(self) -> Array:
        """Whether each curve falls too slowly, towards an infinite bound, for a flat prior to end it."""
        return (self.end_slopes[:, 1] > SLOWEST_FALL) & math.isinf(self.bounds[1])

    @cached_property
    def _ceilings(self) -> Array | None:
        """No nodes are added below `depth`, so a polynomial there could overshoot the peak itself."""
        higher = np.maximum(self.values[:, 1:], self.values[:, :-1])
        deep = higher < self.values.max(axis=1, keepdims=True) - min(self.depth or ZERO_DEPTH, ZERO_DEPTH)
        return np.where(deep, higher, np.inf) if deep.any() else None

    def _interpolate(self, inside: Array, intervals: Array) -> Array:
        if len(self.values) > 2 * len(self.nodes):  # it is linear, so one matrix product serves a large batch
            basis = replace(self, values=np.eye(len(self.nodes)))._interpolate(inside, intervals)
            tops = self.values.max(axis=1, keepdims=True)
            result = (self.values - tops) @ basis.reshape(len(basis), -1)
            result += tops
            return result.reshape(len(result), *np.shape(inside))
        first = self._first_node(intervals)
        result = self._differences[STENCIL - 1].take(first, axis=1)
        for order in range(STENCIL - 2, -1, -1):
            result *= inside - self.u[order:].take(first)
            result += self._differences[order].take(first, axis=1)
        return result

    def __call__(self, t: Array) -> Array:
        """log L at `t`, with the experiments on a new leading axis."""
        u = self.axis.forward(t)
        inside = np.minimum(np.maximum(u, self.u[0]), self.u[-1])
        intervals = np.searchsorted(self.u[1:-1], inside)
        result = self._interpolate(inside, intervals)
        if self._ceilings is not None:
            result = np.minimum(result, self._ceilings.take(intervals, axis=1))
        beyond = u != inside
        if beyond.any():
            past = np.atleast_1d(u - inside)[np.atleast_1d(beyond)]
            slopes = self.end_slopes[:, (past > 0).astype(int)]
            result[:, beyond] += slopes * np.where(slopes == 0, 0, past)
        return result

    def interpolation_errors(self) -> Array:
        """The next term of Newton's series in the middle of each interval, and the most that the nodes' own
        errors could make of it; shape (2, experiments, intervals)."""
        first = self._first_node(np.arange(len(self.nodes) - 1))
        middles = (self.u[1:] + self.u[:-1]) / 2
        spread = np.abs((middles[:, None] - self.u[first[:, None] + np.arange(STENCIL)]).prod(axis=1))
        worst_noise = self._divided_differences(self.errors * (-1) ** np.arange(len(self.nodes)))
        next_order = np.abs([self._differences[STENCIL], worst_noise[STENCIL]])
        either_side = (np.maximum(first - 1, 0), np.minimum(first, next_order.shape[2] - 1))
        # Half as much again, for the terms after the next.
        return 1.5 * spread * np.maximum(*(next_order[..., side] for side in either_side))

    def depths(self) -> Array:
        """How far each node lies below its experiment's highest."""
        return self.values.max(axis=1, keepdims=True) - self.values

    def allowance(self) -> Array:
        return np.maximum(self.depths() / self.growth, 1)

    def error(self, depth: float) -> Array:
        """Each experiment's largest error down to `depth` below its peak, and at 0, over its allowed growth."""
        counted = self.depths() <= np.where(self.nodes == 0, max(ZERO_DEPTH, depth), depth)
        return np.where(counted, self.errors / self.allowance(), 0).max(axis=1)

    def covers(self, t: Array) -> Array:
        """Whether log L at `t` is known. Between a finite bound and the nodes it is a power law."""
        lowest = self.bounds[0] if math.isfinite(self.bounds[0]) else self.nodes[0]
        highest = self.bounds[1] if self.axis.high_pole == self.bounds[1] < math.inf else self.nodes[-1]
        return (t >= lowest) & (t <= highest)

    @cached_property
    def knots(self) -> Array:
        """The nodes, and further points as far out as a flat prior's integral can matter."""
        # Until L · dt/du has fallen by e^30, and short of overflow.
        reach = np.clip(30 / np.maximum(np.abs(self.end_slopes).min(axis=0) - 1, 1e-9), 0.1, 150)
        below, above = (np.linspace(0, far, math.ceil(far / 3) + 1)[1:] for far in reach)
        u = np.concatenate([self.u[0] - below, self.u[-1] + above])
        extra = np.concatenate([self.axis.backward(u), [bound for bound in self.bounds if math.isfinite(bound)]])
        return np.unique(np.concatenate([self.nodes, np.clip(extra, *self.bounds)]))

    def summits(self) -> tuple[Array, Array]:
        """Where each experiment's log L is highest, and its value there."""
        steps = np.arange(FINE_STEPS * (len(self.nodes) - 1) + 1) / FINE_STEPS
        grid = np.interp(steps, np.arange(len(self.nodes)), self.nodes)
        heights = self(grid)
        peaks = vertices(grid, heights)
        at_open_end = (peaks == self.nodes[0]) & math.isfinite(self.bounds[0])
        return np.where(at_open_end, self.bounds[0], peaks), heights.max(axis=1)

    def scaled(self, factor: float) -> Table:
        """The same likelihood as a function of factor · t."""
        axis = Axis(*(factor * length for length in astuple(self.axis)))
        lower, upper = self.bounds
        return replace(self, axis=axis, bounds=(factor * lower, factor * upper), nodes=factor * self.nodes)


def vertices(t: Array, heights: Array) -> Array:
    """The vertex of the parabola through the three highest neighbours, kept within the grid."""
    middle = np.clip(heights.argmax(axis=-1), 1, len(t) - 2)
    left, centre, right = (np.take_along_axis(heights, middle[..., None] + k, -1)[..., 0] for k in (-1, 0, 1))
    rise, fall = (centre - left) / (t[middle] - t[middle - 1]), (right - centre) / (t[middle + 1] - t[middle])
    with np.errstate(all="ignore"):
        vertex = (t[middle - 1] + t[middle] + rise / (rise - fall) * (t[middle + 1] - t[middle - 1])) / 2
    return np.where(rise > fall, np.clip(vertex, t[middle - 1], t[middle + 1]), t[heights.argmax(axis=-1)])


def require_within(values: Array, bounds: tuple[float, float], parameter: str) -> None:
    outside = ~(np.isfinite(values) & (values >= bounds[0]) & (values <= bounds[1]))
    if outside.any():
        raise ValueError(f"{parameter} must lie in [{bounds[0]:g}, {bounds[1]:g}], not at {values[outside][0]:g}.")


def log_ratios(log_likelihood: Callable[[Array], Array], value: ArrayLike, reference: float) -> Array:
    """log L(value) − log L(reference), with the experiments on a new leading axis."""
    values = np.asarray(value, dtype=float)
    log_l = log_likelihood(np.append(values, reference))
    with np.errstate(invalid="ignore"):  # L can be 0 at the reference
        ratios = np.where(values.ravel() == reference, 0.0, log_l[:, :-1] - log_l[:, -1:])
    return ratios.reshape(len(log_l), *values.shape)
