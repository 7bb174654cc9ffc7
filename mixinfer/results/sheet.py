"""log L of two parameters, as slices along x at nodes in y, and its interpolation between them.

A ridge can be narrow, bent, and move by decades from one slice to the next. So the polynomials in y do not hold x
fixed: they run along paths that keep their place relative to each slice's centre and width.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixinfer.results.table import STENCIL, Axis, Table
from mixinfer.support.validation import Array

# A path follows the centres, interpolated as they are or in the log of their distance from the bounds; or x stays.
PLAIN, LOGARITHMIC, STRAIGHT = range(3)
HELD_DEPTH = 10.0  # down to here a surface is held to its tolerance
BULK_DEPTH, MARKED_DEPTH = 12.0, 30.0  # of a slice: the part that gives its centre, and the part that is marked
MARKS = 17  # about one for each sd, down to `MARKED_DEPTH` on both sides
KNOWN_DEPTH, UNKNOWN = 25.0, 1.0  # down to where the paths must stay on the slices; and the error of one that does not
SAFETY = 1.5  # on the next term of the interpolation, as an estimate of its error


@dataclass(frozen=True, eq=False)
class Slice:
    """log L along x at one y, on the same scale as all other slices."""

    table: Table

    @cached_property
    def _fine(self) -> tuple[Array, Array]:
        x = subdivided(self.table.nodes, 8)  # the peak is then missed by at most a sixteenth of an interval
        return x, self.table(x)[0]

    @cached_property
    def height(self) -> float:
        return float(self._fine[1].max())

    @cached_property
    def frame(self) -> tuple[float, float]:
        """A centre and a width. As moments they change smoothly with y, even where the peak meets a bound."""
        x, values = self._fine
        # Much like L itself near the peak, but it reaches 0 smoothly, so that no far tail moves the moments.
        middles, density = (x[1:] + x[:-1]) / 2, np.maximum(1 + (values - self.height) / BULK_DEPTH, 0) ** 4
        masses = (density[1:] + density[:-1]) * np.diff(x)
        centre = masses @ middles / masses.sum()
        return centre, np.sqrt(masses @ (middles - centre) ** 2 / masses.sum())

    @cached_property
    def marks(self) -> Array:
        """Rows of x, the depth and the error, at places that crowd where the nodes do."""
        x, values = self._fine
        first, last = np.flatnonzero(values > self.height - MARKED_DEPTH)[[0, -1]]
        chosen = np.linspace(max(first - 1, 0), min(last + 1, len(x) - 1), MARKS).round().astype(int)
        errors = np.interp(x[chosen], self.table.nodes, self.table.errors[0])
        return np.array([x[chosen], self.height - values[chosen], errors])


class Reading(NamedTuple):
    """log L at some points, the slices' own errors there, and whether the slices reach that far."""

    values: Array
    errors: Array
    known: Array


@dataclass(frozen=True, eq=False)
class Sheet:
    """`axis`, `bounds` and `nodes` are those of y. Within `depth` of the peak, the sheet has no holes."""

    axis: Axis
    bounds: tuple[float, float]
    nodes: Array
    slices: tuple[Slice, ...]
    depth: float

    @cached_property
    def ridge(self) -> Table:
        """The height of each slice."""
        heights = np.array([[each.height for each in self.slices]])
        return Table(self.axis, self.bounds, self.nodes, heights, 0 * heights, self.depth)

    @property
    def x_bounds(self) -> tuple[float, float]:
        return self.slices[0].table.bounds

    @cached_property
    def top(self) -> float:
        return float(self.ridge.values.max())

    @cached_property
    def growth(self) -> float:
        """The depth from which the slices' errors were allowed to grow in proportion."""
        return min(each.table.growth for each in self.slices)

    @property
    def _known_depth(self) -> float:
        """The sampler's slices can stop well short of the depth that was asked for."""
        return KNOWN_DEPTH if self.growth == np.inf else HELD_DEPTH + 2

    @cached_property
    def _frames(self) -> Array:
        return np.array([each.frame for each in self.slices]).T

    @cached_property
    def _marks(self) -> Array:
        return np.array([each.marks for each in self.slices]).swapaxes(0, 1)

    def _intervals(self, u: Array) -> Array:
        return np.searchsorted(self.ridge.u[1:-1], u)

    def _stencils(self, u: Array, size: int = STENCIL, shift: int = 0) -> tuple[Array, Array]:
        """For each u, the slices around it and Lagrange's weights on them. Places past the ends have no weight."""
        first = np.clip(self._intervals(u) - (STENCIL // 2 - 1) - shift, 0, len(self.nodes) - size)
        knots = self.ridge.u[np.arange(len(self.nodes) - size + 1)[:, None] + np.arange(size)]
        scales = (knots[:, :, None] - knots[:, None] + np.eye(size)).prod(axis=2)
        gaps = u[:, None] - knots[first]
        gaps[gaps == 0] = 1e-100
        return first[:, None] + np.arange(size), gaps.prod(axis=1, keepdims=True) / gaps / scales[first]

    def _frame_between(self, stencils: Array, weights: Array, kinds: Array) -> tuple[Array, Array]:
        (centres, widths), poles = self._frames, Axis(*self.x_bounds, self._frames[0].mean(), self._frames[1].min())
        plain = (weights * centres[stencils]).sum(axis=1)
        logarithmic = poles.backward((weights * poles.forward(centres)[stencils]).sum(axis=1))
        usable = (kinds != LOGARITHMIC) & (plain > self.x_bounds[0]) & (plain < self.x_bounds[1])
        return np.where(usable, plain, logarithmic), np.exp((weights * np.log(widths)[stencils]).sum(axis=1))

    def _paths(self, x: Array, stencils: Array, weights: Array, kinds: Array) -> Array:
        """Where each point's path meets the slices of its stencil. A path that starts on a bound stays on it."""
        (centre, width), (centres, widths) = self._frame_between(stencils, weights, kinds), self._frames[:, stencils]
        bound = np.where(x < centre, *self.x_bounds)
        share = np.arcsinh((x - centre) / width)[:, None]
        stretch = np.arcsinh((bound[:, None] - centres) / widths) / np.arcsinh((bound - centre) / width)[:, None]
        met = centres + widths * np.sinh(share * np.where(np.isfinite(stretch), stretch, 1))
        return np.where(((kinds == STRAIGHT) | (x == bound))[:, None], x[:, None], met.clip(*self.x_bounds))

    def _along(self, x: Array, stencils: Array, weights: Array, kinds: Array) -> Reading:
        met = self._paths(x, stencils, weights, kinds)
        values, errors, known = np.empty(met.shape), np.empty(met.shape), np.empty(met.shape, dtype=bool)
        for index in range(stencils.min(), stencils.max() + 1):
            if (here := stencils == index).any():
                table, own = self.slices[index].table, met[here]
                values[here], known[here] = table(own)[0], table.covers(own)
                errors[here] = np.interp(own, table.nodes, table.errors[0])
        found = np.nan_to_num((weights * values).sum(axis=1), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        # Through values that lie thousands deep, a polynomial could overshoot the peak itself.
        nearest = np.take_along_axis(values, weights.argmax(axis=1)[:, None], axis=1)[:, 0]
        ceiling, errors = (nearest + self.top) / 2 + BULK_DEPTH, np.sqrt(((weights * errors) ** 2).sum(axis=1))
        return Reading(np.minimum(found, ceiling), errors, known.all(axis=1) & ~(found > ceiling + 1))

    def _probes(self, kinds: Array) -> tuple[Array, Array]:
        """x and u, in the middle of each interval, at the marks of the higher slice beside it."""
        u, heights = (self.ridge.u[1:] + self.ridge.u[:-1]) / 2, self.ridge.values[0]
        higher = np.arange(len(u)) + (heights[1:] > heights[:-1])
        centre, width = self._frame_between(*self._stencils(u), kinds)
        marks, (centres, widths) = self._marks[0, higher], self._frames[:, higher, None]
        x = (centre[:, None] + width[:, None] * (marks - centres) / widths).clip(*self.x_bounds)
        return np.where(np.isin(marks, self.x_bounds), marks, x), u

    @cached_property
    def probed(self) -> tuple[Array, Array, Array, Array]:
        """For each interval: the best kind of path; and at each mark the depth, the slices' error and that between."""
        heights, count = self.ridge.values[0], len(self.nodes) - 1
        higher = np.arange(count) + (heights[1:] > heights[:-1])
        depths, own = self.top - heights[higher, None] + self._marks[1, higher], self._marks[2, higher]
        with np.errstate(all="ignore"):
            (plain, u), logarithmic = self._probes(np.full(count, PLAIN)), self._probes(np.full(count, LOGARITHMIC))[0]
            x, kinds = np.ravel([plain, logarithmic, plain]), np.repeat(np.arange(3), plain.size)
            found = self._next_term(x, np.tile(np.repeat(u, MARKS), 3), kinds)
        between, noise, known = (each.reshape(3, count, MARKS) for each in found)
        known[STRAIGHT] &= self._overlapping(self._stencils(u)[0])[:, None]
        # A path can lead through the rough depths of other slices, or off their ends.
        rough = np.maximum(noise - 3 * own, 0)
        between = between + rough + UNKNOWN * (~known & (depths < self._known_depth))
        best = (between / self.slack(depths)).max(axis=2).argmin(axis=0)
        between, rough = between[best, np.arange(count)], rough[best, np.arange(count)]
        if self.growth < np.inf:  # chains are rough where they fail, and more slices there would fail alike
            own, between = own + rough, between - rough
        return best, depths, own, between

    def _overlapping(self, stencils: Array) -> Array:
        """For each interval, whether all the slices of its stencil reach the high parts of the two beside it."""
        x, high = self._marks[0], self._marks[1] + self.ridge.depths().T < self._known_depth
        covered = np.array([(each.table.covers(x) | ~high).all(axis=1) for each in self.slices])
        intervals = np.arange(len(stencils))[:, None]
        return (covered[stencils, intervals] & covered[stencils, intervals + 1]).all(axis=1)

    def _next_term(self, x: Array, u: Array, kinds: Array) -> Reading:
        """Its values are how much one more slice, on either side, changes the interpolation."""
        stencils, weights = self._stencils(u)
        usual = np.hstack([stencils, stencils[:, :1]]), np.pad(weights, ((0, 0), (0, 1)))
        every = zip(usual, *(self._stencils(u, STENCIL + 1, shift) for shift in (0, 1)), strict=True)
        stencils, weights = map(np.vstack, every)
        found = self._along(np.tile(x, 3), stencils, weights, np.tile(kinds, 3))
        values, errors, known = (each.reshape(3, -1) for each in found)
        changes = np.where(values[1:] == values[0], 0, np.abs(values[1:] - values[0]))
        return Reading(SAFETY * np.minimum(changes.max(axis=0), 1e6), errors[0], known[0])

    def slack(self, depths: Array) -> Array:
        """The factor on the tolerance at these depths. A sheet that was asked to go deeper holds it for longer."""
        return np.maximum((depths - max(self.depth - MARKED_DEPTH - BULK_DEPTH, 0)) / HELD_DEPTH, 1) ** 2

    @cached_property
    def error(self) -> float:
        """The largest of a ratio to the peak, down to `HELD_DEPTH`, over its allowed growth."""
        _, depths, own, between = self.probed
        between = between + between.flat[depths.argmin()]
        return float((np.hypot(own, between) / np.maximum(depths / self.growth, 1))[depths <= HELD_DEPTH + 1].max())

    @np.errstate(all="ignore")
    def read(self, x: Array, y: Array, *, with_errors: bool = False) -> Reading:
        """At points of any shape. Past the nodes, the last slice falls as the ridge does."""
        shape = np.broadcast_shapes(np.shape(x), np.shape(y))
        x, y = (np.broadcast_to(each, shape).ravel().astype(float) for each in (x, y))
        inside = y.clip(self.nodes[0], self.nodes[-1])
        u = self.axis.forward(inside)
        (stencils, weights), kinds = self._stencils(u), self.probed[0][self._intervals(u)]
        found = self._along(x, stencils, weights, kinds)
        if len(far := np.flatnonzero(~found.known)):  # slices that were made to reach a value all reach the same one
            straight = self._along(x[far], stencils[far], weights[far], np.full(len(far), STRAIGHT))
            kinds[far[straight.known]] = STRAIGHT
            for whole, part in zip(found, straight, strict=True):
                whole[far[straight.known]] = part[straight.known]
        if (past := inside != y).any():
            found.values[past] += self.ridge(y[past])[0] - self.ridge(inside[past])[0]
            poles = np.where(y < inside, self.axis.low_pole, self.axis.high_pole)[past]
            found.known[past] &= np.isfinite(poles) & np.isin(poles, self.bounds)  # L is a power law towards those
        errors = np.hypot(found.errors, self._next_term(x, u, kinds).values) if with_errors else found.errors
        return Reading(found.values.reshape(shape), errors.reshape(shape), found.known.reshape(shape))

    def __call__(self, x: Array, y: Array) -> Array:
        return self.read(x, y).values

    @np.errstate(all="ignore")
    def across(self, y: Array, shares: Array, limits: tuple[float, float]) -> Array:
        """For each y, values of x at `shares` of the way through the marked part of its slice, within `limits`."""
        u = self.axis.forward(y.clip(self.nodes[0], self.nodes[-1]))
        frame = self._frame_between(*self._stencils(u), self.probed[0][self._intervals(u)])
        centre, width = (each[:, None] for each in frame)
        ends = np.arcsinh((self._marks[0][:, [0, -1]].T - self._frames[0]) / self._frames[1])
        # A little further, so that an end on a bound stays on it between the slices.
        ends = 1.15 * np.column_stack([np.interp(u, self.ridge.u, each) for each in ends])
        low, high = np.clip(centre + width * np.sinh(ends), *limits).T[..., None]
        first, last = np.arcsinh((low - centre) / width), np.arcsinh((high - centre) / width)
        x = (centre + width * np.sinh(first + (last - first) * shares)).clip(low, high)
        return np.where(shares == 0, low, np.where(shares == 1, high, x))


def subdivided(nodes: Array, parts: int) -> Array:
    return np.interp(np.arange(parts * (len(nodes) - 1) + 1) / parts, np.arange(len(nodes)), nodes)
