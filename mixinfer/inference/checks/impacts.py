"""How the result moves when one nuisance parameter moves by its posterior standard deviation.

Multiplying the posterior by exp(±z), where z is the parameter's normal score in it, moves z by ±1 and keeps
its spread. The curve then becomes L(t) · E[exp(±z) | t], so no impact needs a refit.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr, ndtri

from mixinfer.results.curve import Curve
from mixinfer.results.draws import Draws
from mixinfer.results.posterior import Posterior
from mixinfer.results.table import vertices
from mixinfer.support.validation import Array

RUNS = 4  # equal runs of the draws, whose spread gives errors
LARGEST_SCORE = 4.0  # that of the furthest of about 30,000 draws
GRID = np.linspace(-5, 5, 201)  # normal scores of the signal
# Of the polynomial for log E[exp(±z) | t]. Draws from chains are too noisy to fix as many terms.
DEGREES = {"direct": 4, "sampler": 2, "pymc": 2}


def scores_and_intervals(draws: Draws) -> tuple[Array, Array]:
    """Each value's normal score in the posterior, and each row's 16%, 50% and 84% quantiles."""
    scores, intervals = np.empty_like(draws.x), np.empty((len(draws.x), 3))
    for row, values in enumerate(draws.x):
        order = np.argsort(values)
        below = np.cumsum(draws.weights[order]) - draws.weights[order] / 2
        scores[row, order] = ndtri(np.clip(below, ndtr(-LARGEST_SCORE), ndtr(LARGEST_SCORE)))
        intervals[row] = np.interp(ndtr([-1, 0, 1]), below, values[order])
    return scores, intervals


def _log_tilts(basis: Array, weights: Array, scores: Array) -> Array:
    """The coefficients of log E[exp(∓z) | t], with shape (2, rows, terms).

    The conditional mean of z is taken out first, which leaves a remainder that is nearly constant, and so
    nearly linear in its logarithm.
    """
    weighted = basis * weights
    projection = np.linalg.pinv(weighted @ basis.T, hermitian=True) @ weighted
    means = scores @ projection.T
    rising = np.exp(np.clip(scores - means @ basis, -LARGEST_SCORE, LARGEST_SCORE))
    remainders = [each @ projection.T for each in (1 / rising, rising)]
    return np.array(
        [
            sign * means + each / (each @ weighted.sum(axis=1))[:, None] * weights.sum()
            for sign, each in zip((-1, 1), remainders, strict=True)
        ]
    )


def _limits(t: Array, tilts: Array, level: float) -> Array:
    heights = tilts - GRID**2 / 2
    density = np.exp(heights - heights.max(axis=-1, keepdims=True)).reshape(-1, len(GRID))
    below = (np.cumsum(density, axis=1) - density / 2) / density.sum(axis=1, keepdims=True)
    return np.array([np.interp(level, row, t) for row in below]).reshape(tilts.shape[:-1])


def impacts(curve: Curve, posterior: Posterior, draws: Draws, scores: Array, level: float) -> tuple[Array, Array]:
    """The changes of (peak, limit) with shape (2, rows, 2), for down and up; and their typical errors."""
    t = posterior.quantile(ndtr(GRID))
    # The curve's own axis is one on which log L is smooth. Past the bulk of the draws the fit is level.
    u = curve.table.axis.forward(t)
    centre, width = u[len(u) // 2], np.ptp(np.interp([-1, 1], GRID, u)) / 2
    ends = np.interp([-3.7, 3.7], GRID, u)

    def basis(values: Array) -> Array:
        standard = (np.clip(curve.table.axis.forward(values), *ends) - centre) / width
        return np.vander(standard, DEGREES[draws.method] + 1).T

    at_draws, distinct = basis(draws.t), np.unique(t, return_index=True)[1]
    log_l = curve.table(t[distinct])[0]

    def results(tilts: Array) -> Array:
        return np.array([vertices(t[distinct], log_l + tilts[..., distinct]), _limits(t, tilts, level)])

    def changes(part: slice) -> Array:
        tilts = _log_tilts(at_draws[:, part], draws.weights[part], scores[:, part]) @ basis(t)
        return (results(tilts) - results(np.zeros((1, 1, len(t))))).transpose(0, 2, 1)

    length = len(draws.t) // RUNS
    runs = np.array([changes(slice(start, start + length)) for start in range(0, RUNS * length, length)])
    return changes(slice(None)), np.sqrt(runs.var(axis=0, ddof=1).mean(axis=(1, 2)) / RUNS)
