"""Adaptive one-dimensional integrals of log densities, many at once."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mixinfer.priors import Prior
from mixinfer.support.validation import Array

# Gander and Gautschi's Lobatto-Kronrod pair. It samples the ends, so a peak at a knot is seen from both sides.
POINTS = (1 + np.array([-1, -((2 / 3) ** 0.5), -(0.2**0.5), 0, 0.2**0.5, (2 / 3) ** 0.5, 1])) / 2
WEIGHTS = np.array([77, 432, 625, 672, 625, 432, 77]) / 2940
_RULES = np.column_stack([WEIGHTS, WEIGHTS - np.array([1, 0, 5, 0, 5, 0, 1]) / 12])
_QUARTERS = np.arange(4) / 4


@dataclass(frozen=True)
class Integrals:
    """Log integrals and their errors, of shape (experiments, rows), and each row's panels in the coordinate."""

    log_values: Array
    errors: Array
    starts: Array
    widths: Array


def log_integrand(log_function: Callable[[Array], Array], prior: Prior, starts: Array, widths: Array) -> Array:
    """log(function · prior) at each panel's points, on a new last axis; −inf where it is undefined."""
    v = starts[..., None] + widths[..., None] * POINTS
    with np.errstate(all="ignore"):
        x = prior.value(v)
        values = log_function(x) + prior.log_density(v, x)
    return np.where(values < np.inf, values, -np.inf)


def expectation(log_function: Callable[[Array], Array], prior: Prior, knots: Array, tolerance: float) -> Integrals:
    """log ∫ function(x) · prior(x) dx between the outermost `knots` of each row.

    `log_function` maps x of shape (rows, panels, points) to shape (experiments, rows, panels, points).
    """
    edges = np.sort(prior.coordinate(np.clip(knots, prior.lower, prior.upper)), axis=1)
    starts, widths = edges[:, :-1], np.diff(edges, axis=1)

    def panels(starts: Array, widths: Array) -> tuple[Array, Array]:
        values = log_integrand(log_function, prior, starts, widths)
        heights = np.maximum(values.max(axis=(2, 3)), -1e300)
        sums = np.exp(np.maximum(values - heights[..., None, None], -700)) @ _RULES
        return heights, np.abs(sums) * widths[..., None]

    heights, sums = panels(starts, widths)
    rows = np.arange(len(starts))[:, None]
    for attempt in range(40):
        totals = sums[..., 0].sum(axis=2) + 1e-300
        shares = sums[..., 1] / totals[..., None]
        errors = shares.sum(axis=2)
        if attempt == 39 or not (errors > tolerance)[heights > -1e300].any():
            break
        worst = np.argsort(-shares.max(axis=0), axis=1)[:, : 3 if len(sums) == 1 else 6]
        new_starts = (starts[rows, worst, None] + widths[rows, worst, None] * _QUARTERS).reshape(len(rows), -1)
        new_widths = np.repeat(widths[rows, worst] / 4, 4, axis=1)
        widths[rows, worst], sums[:, rows, worst] = 0, 0
        new_heights, new_sums = panels(new_starts, new_widths)
        top = np.maximum(heights, new_heights)
        parts = [(sums, heights), (new_sums, new_heights)]
        sums = np.concatenate([part * np.exp(at - top)[..., None, None] for part, at in parts], axis=2)
        heights = top
        starts, widths = np.hstack([starts, new_starts]), np.hstack([widths, new_widths])
    possible = heights > -1e300
    log_values = np.where(possible, heights + np.log(totals), -np.inf)
    return Integrals(log_values, np.where(possible, errors / 2, 0), starts, widths)


def wide_knots(prior: Prior) -> Array:
    """Knots that reach as far as data could pull a parameter."""
    knots = prior.knots
    beyond = max(abs(knots[0]), abs(knots[-1])) * np.array([10.0, 1e3, 1e6, 1e10])
    return np.concatenate([knots, beyond[: 4 * math.isinf(prior.upper)], -beyond[: 4 * math.isinf(prior.lower)]])
