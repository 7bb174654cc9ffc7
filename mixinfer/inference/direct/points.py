"""Quasi-random points, and the mean of their importance weights with its error."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from mixinfer.inference.direct.sobol import sobol_points
from mixinfer.priors.base import standard_normal_log_density
from mixinfer.support.validation import Array

GROUPS = 8  # runs of the point sequence, whose spread gives the error
ERRORS_PER_SD = 3.5  # Student's 99% point for eight runs
MOST_KEPT = 2_000_000  # numbers in a set of points that stays in the cache


def normal_points(size: int, count: int, seed: int) -> Array:
    return (_kept_points if size * count <= MOST_KEPT else _normal_points)(size, count, seed)


def _normal_points(size: int, count: int, seed: int, first: int = 0) -> Array:
    """Scrambled Sobol points as standard normals from `first` up to `count`, each followed by its mirror image."""
    half = ndtri(sobol_points(size, count // 2, seed)[first // 2 :] + 2.0**-31).T
    if len(half) < size:  # past the end of Sobol's table; so many dimensions gain nothing from it anyway
        rest = np.random.default_rng(seed).standard_normal((count // 2, size - len(half)))
        half = np.vstack([half, rest[first // 2 :].T])
    points = np.empty((size, count - first))
    points[:, ::2] = half
    np.negative(points[:, ::2], out=points[:, 1::2])
    return points


_kept_points = lru_cache(maxsize=12)(_normal_points)  # one for each doubling of the points, and a few to spare


@lru_cache(maxsize=12)
def flared_points(size: int, count: int, seed: int, first: int) -> tuple[Array, Array]:
    """The same points with slightly heavy tails, in case a target has them, and their log densities."""
    z, flare = _normal_points(size, count, seed, first), 0.06 / size**0.5  # this costs a tenth of the points
    log_densities = (standard_normal_log_density(z) - np.log1p(flare * (3 * z * z - 2))).sum(axis=0)
    return z * (1 + flare * (z * z - 2)), log_densities


def log_mean(log_weights: Array) -> tuple[Array, Array, Array]:
    """For each row: the log of the mean weight, a bound on its error, and the effective share of the points."""
    top = np.maximum(log_weights.max(axis=1, keepdims=True), -1e300)
    weights = np.exp(np.maximum(log_weights - top, -300))
    means = weights.reshape(len(weights), GROUPS, -1).mean(axis=2)
    mean = means.mean(axis=1)
    # The largest weight stands for the rare large ones that the points have missed.
    rare = (1 / mean - 1) / weights.shape[1]
    error = np.hypot(ERRORS_PER_SD * means.std(axis=1) / mean / np.sqrt(GROUPS - 1), rare)
    effective = mean**2 * weights.shape[1] / np.einsum("cn,cn->c", weights, weights)
    return np.where(top[:, 0] > -1e300, top[:, 0] + np.log(mean), -np.inf), error, effective
