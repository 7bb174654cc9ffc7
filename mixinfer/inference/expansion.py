"""The joint density to second order, from which modes and Gaussian proposals follow."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mixinfer.inference.differences import Differences
from mixinfer.inference.precision import Precision, finite
from mixinfer.likelihood.density import Cases, soft_floor
from mixinfer.likelihood.space import Values
from mixinfer.support.validation import Array

STEP = 1e-3  # of a row's scale; rounding spoils second differences of much shorter ones
STENCIL = np.array([0.0, 1, -1])  # central differences
MOST_SOFTENING = 0.7  # the share of a prior's curvature that a misfit may cancel


@dataclass(frozen=True)
class Expansion:
    """The cases are on the first axis. The precision's slopes are dλ/dv over √`variances`."""

    rates: Array  # (cases, bins)
    variances: Array  # (cases, bins)
    gradient: Array  # (cases, rows)
    precision: Precision

    def __getitem__(self, cases: Array | list[int]) -> Expansion:
        return Expansion(self.rates[cases], self.variances[cases], self.gradient[cases], self.precision[cases])

    def update(self, cases: Array, newer: Expansion) -> None:
        for name in ("rates", "variances", "gradient"):
            getattr(self, name)[cases] = getattr(newer, name)
        for name, values in self.precision.arrays().items():
            values[cases] = getattr(newer.precision, name)


@np.errstate(all="ignore")
def expand(cases: Cases, v: Array) -> Expansion:
    """For integrals the precision is Fisher's information; for fits, the observed one, which converges faster."""
    model, space, counts, fitting = cases.model, cases.space, cases.data.counts.T, isinstance(cases.space, Values)
    short, scales = STEP * space.room(v), space.scales(v)
    x, prior = cases.prior_terms(v[..., None] + short[..., None] * STENCIL)
    steps = STEP * scales
    changes = Differences.of(
        model, cases.t, counts.sum(axis=0), v[..., None] + steps[..., None] * STENCIL if fitting else x, steps
    )
    if model.signed:
        background, through_background, background_corner = soft_floor(changes.centre[0], cases.softness)
        rates, through_total, total_corner = soft_floor(background + changes.centre[1], cases.softness)
        slopes, bends = changes.combined(through_total * through_background, through_total)
    else:
        rates, (slopes, bends) = changes.centre.sum(axis=0), changes.combined()
    rates = np.maximum(rates, 1e-100)
    pulls = counts / rates - 1
    gradient = changes.by_row(pulls, slopes) + (prior[..., 1] - prior[..., 2]) / (2 * short)
    curvature = (2 * prior[..., 0] - prior[..., 1] - prior[..., 2]) / short**2
    # Kept positive, so that it has an inverse. That caps a proposal at 10 to 20 prior widths.
    curvature = np.fmax(curvature, 1e-9 / scales**2 if fitting else 1e-2 / space.width**2)
    # What the products of slopes leave out has a diagonal that is free, and that matters in tense fits.
    if fitting:
        # The small term keeps an empty bin's variance finite.
        weights, rest = counts / rates**2 + 1e-4 / (rates + 1), -pulls[:, None] * bends
    else:  # a rate that can reach its floor is not pinned there by an empty bin
        weights = 1 / (np.where(counts > 0, rates, np.maximum(rates, 1)) if model.signed else rates)
        rest = pulls[:, None] * (slopes**2 * weights[:, None] - bends)
    stiffness = curvature + np.fmax(model.reach.by_row(rest), -MOST_SOFTENING * curvature)
    if cases.softness and model.signed:  # a mode can lie in a floor's corner, which is then what holds it
        inward = np.maximum(-pulls, 0)
        weights = weights * through_total**2 + inward * total_corner + 1e-100
        plain = through_background**2 + 1e-100
        cornered = plain + inward * through_total * background_corner / weights
        slopes = changes.combined(np.sqrt(cornered), np.sqrt(plain / cornered))[0]
    precision = changes.precision(finite(slopes, posinf=0, neginf=0), np.sqrt(weights), stiffness)
    return Expansion(rates.T, 1 / weights.T, gradient.T, precision)
