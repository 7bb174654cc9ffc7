"""A smooth log ratio of two weighted histograms, with its uncertainty: a penalized logistic spline."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from mixinfer.support.validation import Array

KNOT_SPACING = 0.7  # in the signal's normal score
ROUGHNESS = np.array([0.02, 0.06, 0.18, 0.5, 1.5])  # the sds of second differences that are averaged over


@dataclass(frozen=True)
class RatioFit:
    """The logit of the first sample's share of each bin is design @ (`coefficients` + `spread` @ normals) + offsets."""

    coefficients: Array
    spread: Array


def quadratic_spline(positions: Array) -> tuple[Array, Array]:
    """The B-splines on even knots at each position, and the second differences of their coefficients."""
    low, high = positions.min(), positions.max() + 1e-6
    pieces = max(1, int(np.ceil((high - low) / KNOT_SPACING)))
    spacing = (high - low) / pieces
    distances = np.abs((positions[:, None] - low) / spacing + 0.5 - np.arange(pieces + 2))
    terms = ((1.5 - distances).clip(0) ** 2 - 3 * (0.5 - distances).clip(0) ** 2) / 2
    return terms, np.diff(np.eye(pieces + 2), 2, axis=0) / spacing**1.5


def spline_terms(positions: Array, ordinary: int) -> tuple[Array, Array]:
    """A design matrix and its roughness penalty. The first and the `ordinary` top cells have the last columns."""
    cells = np.arange(len(positions))
    own = [cells == end for end in np.union1d(0, cells[-ordinary:])]
    smooth = ~np.any(own, axis=0)
    if smooth.sum() < 5:  # a spline has at least three terms, and would smooth nothing
        spline, differences = np.eye(len(positions))[:, smooth], np.zeros((0, smooth.sum()))
    else:
        terms, differences = quadratic_spline(positions[smooth])
        spline = np.eye(len(positions))[:, smooth] @ terms
    differences = np.pad(differences, ((0, 0), (0, len(own))))
    return np.column_stack([spline, *own]), differences.T @ differences


def fit_ratio(first: Array, second: Array, offsets: Array, design: Array, penalty: Array) -> RatioFit:
    """Fit effective counts, averaging over the spline's roughness by its marginal likelihood."""
    totals = first + second
    # The ridge holds the unpenalized terms to about ±30 in the logit, where a class has no events.
    precisions = penalty / ROUGHNESS[:, None, None] ** 2 + 1e-3 * np.eye(len(penalty))
    logits = np.tile(np.log((first.clip(0) + 0.5) / (second.clip(0) + 0.5)), (len(ROUGHNESS), 1))
    for _ in range(50):
        shares = expit(logits)
        weights = totals * shares * (1 - shares)
        curvatures = (design.T * weights[:, None]) @ design + precisions
        working = weights * (logits - offsets) + first - totals * shares
        coefficients = np.linalg.solve(curvatures, (working @ design)[..., None])[..., 0]
        change = coefficients @ design.T + offsets - logits
        logits += np.clip(change, -2, 2)  # Newton's step overshoots where a share is near 0 or 1
        if np.abs(change).max() < 1e-4:
            break
    evidence = (first * logits - totals * np.logaddexp(0, logits)).sum(axis=1)
    evidence -= np.einsum("ri,rij,rj->r", coefficients, precisions, coefficients) / 2
    evidence += (np.linalg.slogdet(precisions)[1] - np.linalg.slogdet(curvatures)[1]) / 2
    chances = np.exp(evidence - evidence.max())
    chances /= chances.sum()
    mean = chances @ coefficients
    spread = coefficients - mean
    covariance = np.tensordot(chances, np.linalg.inv(curvatures), 1) + spread.T * chances @ spread
    return RatioFit(mean, np.linalg.cholesky(covariance))
