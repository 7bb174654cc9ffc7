"""From sheets to new tables: a cut at one value, an integral over one parameter, and a product."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mixinfer.priors import Prior
from mixinfer.results.quadrature import expectation
from mixinfer.results.sheet import HELD_DEPTH, MARKED_DEPTH, UNKNOWN, Reading, Sheet, subdivided
from mixinfer.results.sweep import sweep
from mixinfer.results.table import STENCIL, Axis, Table
from mixinfer.results.tabulation import Request, axis_for, tabulate
from mixinfer.support.validation import Array

ACCURACY = 1e-3  # of each step here, in log L; far below a sheet's own
NEAR = 10.0  # a table must fall this far before it may stop short of a bound
SHARES = np.linspace(0, 1, 33)  # across a slice's marked part, about half an sd apart


class PastTheSheet(Exception):
    """The answer lies where the sheet is not tabulated."""


def _x_axis(sheet: Sheet, span: tuple[float, float]) -> Axis:
    (lower, upper), axes = sheet.x_bounds, [each.table.axis for each in sheet.slices]
    gaps = (
        min(lower - each.low_pole for each in axes) if math.isfinite(lower) else math.inf,
        min(each.high_pole - upper for each in axes) if math.isfinite(upper) else math.inf,
    )
    return axis_for(sheet.x_bounds, gaps, span)


def _tabulated(read: Callable[[Array], Reading], axis: Axis, bounds: tuple[float, float], tried: Array) -> Table:
    """The table of `read`, over the run of values among those `tried` that is known and holds the peak."""
    tried = np.unique(tried)
    values, _, known = read(tried)
    peak, usable = values.argmax(), known & np.isfinite(values)
    breaks = np.flatnonzero(~usable)
    first, last = breaks[breaks < peak].max(initial=-1) + 1, breaks[breaks > peak].min(initial=len(tried)) - 1
    if not usable[peak] or last - first < STENCIL:
        raise PastTheSheet
    span, high = (float(tried[first]), float(tried[last])), np.flatnonzero(values > values[peak] - MARKED_DEPTH)
    bulk = tried[max(high[0] - 1, first)], tried[min(high[-1] + 1, last)]

    def evaluate(t: Array) -> tuple[Array, Array]:
        found = read(t)
        return found.values[None], np.where(found.known, found.errors, UNKNOWN)[None]

    # Nodes cost only a reading of the sheet here, so it starts with twice the usual number.
    table = tabulate(evaluate, axis, span, bulk, Request(ACCURACY, MARKED_DEPTH), 24)
    # Towards a pole on a bound, L is a power law, and so is known.
    short = (table.nodes[[0, -1]] != bounds) & (np.array([axis.low_pole, axis.high_pole]) != bounds) | np.isinf(bounds)
    if (short & (table.depths()[0, [0, -1]] < NEAR) & (table.end_slopes[0] != 0)).any():
        raise PastTheSheet
    lower = table.nodes[0] if short[0] and math.isfinite(bounds[0]) else bounds[0]
    return replace(table, bounds=(float(lower), bounds[1]), depth=HELD_DEPTH)


def _x_values(sheet: Sheet, y: Array) -> Array:
    """Across the slices at these y, and on to where the slices beside them end."""
    beside = np.searchsorted(sheet.nodes, y).clip(0, len(sheet.nodes) - 1)
    ends = [sheet.slices[index].table.nodes[[0, -1]] for index in np.unique(beside)]
    return np.append(sheet.across(y, SHARES, sheet.x_bounds), ends)


def cut(sheet: Sheet, value: float, *, of_y: bool) -> Table:
    """log L along one parameter, at this value of the other."""
    if not of_y:
        tried = subdivided(sheet.nodes, 8)  # enough for `STENCIL` values even within one interval
        return _tabulated(lambda y: sheet.read(np.array(value), y, with_errors=True), sheet.axis, sheet.bounds, tried)
    tried = _x_values(sheet, np.array([value]))
    axis = _x_axis(sheet, (tried.min(), tried.max()))
    return _tabulated(lambda x: sheet.read(x, np.array(value), with_errors=True), axis, sheet.x_bounds, tried)


def integral(sheet: Sheet, prior: Prior, *, over_y: bool) -> Table:
    """log ∫ L · prior over one parameter, along the other."""
    own = prior.knots if prior.proper else np.empty(0)
    bounds = sheet.bounds if over_y else sheet.x_bounds

    def read(kept: Array) -> Reading:
        if over_y:
            knots = np.tile(np.append(subdivided(sheet.nodes, 2), sheet.ridge.knots), (len(kept), 1))
        else:
            knots = sheet.across(kept, SHARES[::2], bounds)
        knots = np.hstack([knots, np.tile(own, (len(kept), 1))]).clip(*bounds)

        def at(other: Array, with_errors: bool = False) -> Reading:
            here = kept.reshape(-1, *[1] * (other.ndim - 1))
            return sheet.read(*((here, other) if over_y else (other, here)), with_errors=with_errors)

        found = expectation(lambda other: at(other.clip(*bounds)).values[None], prior, knots, ACCURACY / 3)
        # The sheet's errors count by the weight that each panel has in the integral.
        v = found.starts + found.widths / 2
        with np.errstate(all="ignore"):
            middles = at((other := prior.value(v)).clip(*bounds), with_errors=True)
            logs = np.nan_to_num(middles.values + prior.log_density(v, other) + np.log(found.widths), nan=-1e300)
            weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        errors = (weights * np.where(middles.known, middles.errors, UNKNOWN)).sum(axis=1)
        # It is known unless a fifth of its weight lies off the sheet; less than that shows in the error.
        return Reading(found.log_values[0], found.errors[0] + errors, (weights * ~middles.known).sum(axis=1) < 0.2)

    if not over_y:
        return _tabulated(read, sheet.axis, sheet.bounds, subdivided(sheet.nodes, 3))
    every = np.unique(_x_values(sheet, sheet.nodes))
    tried = every[np.linspace(0, len(every) - 1, 80).round().astype(int)]
    return _tabulated(read, _x_axis(sheet, (every[0], every[-1])), sheet.x_bounds, tried)


def product(
    factors: Sequence[tuple[Sheet, slice]],
    tolerance: float,
    depth: float,
    x_reach: tuple[float, ...],
    y_reach: tuple[float, ...],
) -> Sheet:
    """Each factor comes with the order of its x and y relative to those of the first."""
    # Past the marked part, so that this ends inside each slice.
    first, depth = factors[0][0], max(depth, MARKED_DEPTH + 5)
    ranges = np.array([(sheet.x_bounds, sheet.bounds)[order] for sheet, order in factors])
    x_bounds, bounds = ((float(each[:, 0].max()), float(each[:, 1].min())) for each in ranges.swapaxes(0, 1))
    if not (x_bounds[0] < x_bounds[1] and bounds[0] < bounds[1]):
        raise ValueError("The surfaces have no range in common.")
    alike = [sheet for sheet, order in factors if order.step is None]

    def read(x: Array, y: float) -> Reading:
        found = [sheet.read(*(x, np.array(y))[order], with_errors=True) for sheet, order in factors]
        values, errors, known = zip(*found, strict=True)
        return Reading(np.sum(values, axis=0), np.sum(errors, axis=0), np.all(known, axis=0))

    def slice_at(y: float) -> Table:
        tried = np.concatenate([_x_values(sheet, np.array([y])) for sheet in alike]).clip(*x_bounds)
        axis = _x_axis(first, (tried.min(), tried.max()))

        def evaluate(x: Array) -> tuple[Array, Array]:
            found = read(x, y)
            return found.values[None], np.where(found.known, found.errors, UNKNOWN)[None]

        tried = np.unique(tried)
        heights = read(tried, y).values
        high = np.flatnonzero(heights >= heights.max() - MARKED_DEPTH)
        span = tried[max(high[0] - 1, 0)], tried[min(high[-1] + 1, len(tried) - 1)]
        table = tabulate(evaluate, axis, x_bounds, span, Request(ACCURACY, depth, x_reach, True), 16)
        return replace(table, growth=min(sheet.growth for sheet, _ in factors))

    span = max(bounds[0], *(each.nodes[0] for each in alike)), min(bounds[1], *(each.nodes[-1] for each in alike))
    if not span[0] < span[1]:
        raise PastTheSheet
    # A tenth, so that the sweep adds little to the factors' own errors.
    sheet = sweep(slice_at, first.axis, span, span, Request(tolerance / 10, depth, y_reach))
    short = (np.array(span) != bounds) & (sheet.ridge.depths()[0, [0, -1]] < NEAR) & (sheet.ridge.end_slopes[0] != 0)
    if short.any() or sheet.error >= UNKNOWN / 2:
        raise PastTheSheet
    return replace(sheet, bounds=bounds)
