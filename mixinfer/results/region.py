"""A surface times a prior on each parameter: its highest point, its contours and its credible regions."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.priors import Prior
from mixinfer.results.posterior import ImproperPosterior
from mixinfer.results.sheet import Sheet, subdivided
from mixinfer.support.display import percent
from mixinfer.support.validation import Array

ROWS, COLUMNS = 200, 161  # of the grid on which a region is summed: under 1% of its extent to a step
PRIOR_REACH = 9.0  # standard deviations
MESH_DEPTH = 22.0  # 2 below the deepest contour that may be asked for


@dataclass(frozen=True, eq=False)
class Mesh:
    """log(L · priors) on rows of constant y, each of which spans its own part of the ridge."""

    sheet: Sheet
    priors: tuple[Prior, Prior]  # on x and on y

    def log_density(self, x: Array, y: Array) -> Array:
        total = self.sheet(x.clip(*self.sheet.x_bounds), y.clip(*self.sheet.bounds))
        for prior, values, bounds in zip(self.priors, (x, y), (self.sheet.x_bounds, self.sheet.bounds), strict=True):
            inside = values.clip(max(prior.lower, bounds[0]), min(prior.upper, bounds[1]))
            with np.errstate(divide="ignore", invalid="ignore"):
                total = total + np.where(inside == values, prior.logpdf(inside), -np.inf)
        return np.nan_to_num(total, nan=-np.inf, posinf=np.inf, neginf=-np.inf)

    def _rows(self, y: Array, shares: Array) -> tuple[Array, Array, Array]:
        x = self.sheet.across(y, shares, _reach(self.priors[0], self.sheet.x_bounds))
        return x, np.broadcast_to(y[:, None], x.shape), self.log_density(x, y[:, None])

    @cached_property
    def grid(self) -> tuple[Array, Array, Array]:
        """x, y and the log density, each of shape (rows, columns)."""
        low, high = _reach(self.priors[1], (self.sheet.nodes[0], self.sheet.nodes[-1]))
        y = np.unique(np.append(subdivided(self.sheet.nodes, 4).clip(low, high), np.linspace(low, high, 40)))
        heights = self._rows(y, np.linspace(0, 1, 41))[2]
        heights = np.where(heights < np.inf, heights, -np.inf).max(axis=1)
        if not low < high or heights.max() == -np.inf:
            raise ValueError("The priors have no mass where this surface is tabulated.")
        first, last = np.flatnonzero(heights > heights.max() - MESH_DEPTH)[[0, -1]]
        y = y[max(first - 1, 0) : last + 2]
        return self._rows(subdivided(y, math.ceil(ROWS / len(y))), np.linspace(0, 1, COLUMNS))

    @cached_property
    def summit(self) -> tuple[float, float, float]:
        """x, y and the log density where that is highest."""
        _, y, heights = self.grid
        rows, shares = y[:, 0], np.linspace(0, 1, COLUMNS)
        for _ in range(4):
            row, column = np.unravel_index(heights.argmax(), heights.shape)
            # Along a nearly level ridge, the best row of a coarse grid can be several rows off.
            rows = subdivided(rows[max(row - 4, 0) : row + 5], 4)
            shares = subdivided(shares[max(column - 2, 0) : column + 3], 8)
            x, y, heights = self._rows(rows, shares)
        best = np.unravel_index(heights.argmax(), heights.shape)
        return float(x[best]), float(y[best]), float(heights[best])

    @cached_property
    def cells(self) -> tuple[Array, Array, Array]:
        """The log density in the middle of each cell, the cell's area, and its share of the posterior."""
        y = self.grid[1]
        rows = (y[1:, :1] + y[:-1, :1]) / 2
        edges, _, _ = self._rows(rows[:, 0], np.linspace(0, 1, COLUMNS))
        middles = (edges[:, 1:] + edges[:, :-1]) / 2
        heights, areas = self.log_density(middles, rows), np.diff(edges) * np.diff(y[:, :1], axis=0)
        heights = np.where(areas > 0, heights, -np.inf)
        masses = np.exp(heights - heights.max()) * areas
        masses /= masses.sum()
        x_limits, y_limits = (
            _reach(*each) for each in zip(self.priors, (self.sheet.x_bounds, self.sheet.bounds), strict=True)
        )
        outermost = masses[0].sum() * (y[0, 0] > y_limits[0]) + masses[-1].sum() * (y[-1, 0] < y_limits[1])
        outermost += masses[:, 0] @ (edges[:, 0] > x_limits[0]) + masses[:, -1] @ (edges[:, -1] < x_limits[1])
        if not outermost < 1e-4:
            raise ImproperPosterior(
                "There is no credible region with these priors: the posterior goes on past the tabulated surface. "
                "Give proper priors that overlap the likelihood. The surface itself is right."
            )
        return heights, areas, masses

    def threshold(self, level: float) -> float:
        """The log density above which the posterior has this probability."""
        heights, _, masses = (each.ravel() for each in self.cells)
        order = np.argsort(-heights)[: np.count_nonzero(masses)]
        return float(np.interp(level, np.cumsum(masses[order]) - masses[order] / 2, heights[order]))

    def outlines(self, height: float) -> list[Array]:
        """Closed lines of (x, y) around all that is higher. They run along a bound where they meet one."""
        from contourpy import contour_generator

        x, y, heights = self.grid
        generator = contour_generator(x, y, (heights - height).clip(-1e3, 1e3), fill_type="OuterOffset")
        polygons: Any = generator.filled(0.0, 1e4)
        return [line for points, offsets in zip(*polygons, strict=True) for line in np.split(points, offsets[1:-1])]


def _reach(prior: Prior, bounds: tuple[float, float]) -> tuple[float, float]:
    low, high = prior.quantile(np.array([-PRIOR_REACH, PRIOR_REACH])) if prior.proper else (prior.lower, prior.upper)
    return max(low, bounds[0]), min(high, bounds[1])


def as_points(point: Any, parameters: tuple[str, str]) -> tuple[Array, Array]:
    """A pair of values or of arrays, or a dictionary of them, in the order of `parameters`."""
    if isinstance(point, dict) and set(point) == set(parameters):
        point = [point[name] for name in parameters]
    try:
        first, second = np.broadcast_arrays(*(np.asarray(each, dtype=float) for each in point))
    except (TypeError, ValueError):
        raise ValueError(
            f"A point of this surface is a pair ({', '.join(parameters)}) of numbers or arrays, not {point!r:.80}."
        ) from None
    return first, second


@dataclass(frozen=True, eq=False, repr=False)
class Region:
    """The smallest region that holds a given share of the posterior, from :meth:`Surface.region`.

    Attributes
    ----------
    parameters
        The two names, in the order of all points.
    level
        The posterior probability within. It is a credible level, not a frequentist one.
    """

    parameters: tuple[str, str]
    level: float
    _mesh: Mesh = field(repr=False)
    _order: slice = field(repr=False)  # from the order of the parameters to that of x and y, and back

    @cached_property
    def _threshold(self) -> float:
        return self._mesh.threshold(self.level)

    @property
    def priors(self) -> dict[str, Prior]:
        """The prior on each parameter."""
        return dict(zip(self.parameters, list(self._mesh.priors)[self._order], strict=True))

    @cached_property
    def contours(self) -> list[Array]:
        """Its outline: closed lines, each an array with a row for each point and a column for each parameter."""
        return [line[:, self._order] for line in self._mesh.outlines(self._threshold)]

    @property
    def extent(self) -> dict[str, tuple[float, float]]:
        """The lowest and the highest value of each parameter within it."""
        columns = np.vstack(self.contours).T
        return {
            name: (float(each.min()), float(each.max())) for name, each in zip(self.parameters, columns, strict=True)
        }

    @property
    def area(self) -> float:
        """In the product of the parameters' units."""
        heights, areas, _ = self._mesh.cells
        return float(areas[heights >= self._threshold].sum())

    def contains(self, point: tuple[ArrayLike, ArrayLike]) -> Any:
        """Whether the pair of values lies within; arrays too. ``point in region`` says the same.

        Parameters
        ----------
        point
            A pair of values, or of arrays, in the order of `parameters`.

        Returns
        -------
        bool or numpy.ndarray
            True for each point within the region.
        """
        x, y = as_points(point, self.parameters)[self._order]
        return (self._mesh.log_density(x, y) >= self._threshold)[()]

    def __contains__(self, point: tuple[float, float]) -> bool:
        return bool(self.contains(point))

    def __repr__(self) -> str:
        spans = (
            f"{name} from {low:.4g} to {high:.4g} (prior: {self.priors[name]})"
            for name, (low, high) in self.extent.items()
        )
        return f"{percent(self.level)} credible region, within {' and '.join(spans)}"
