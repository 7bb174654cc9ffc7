"""Quasi-random importance sampling around each conditional mode, with the same points at every signal."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from mixinfer.checks import Array
from mixinfer.curves.tabulation import Evaluate, slack
from mixinfer.priors.base import standard_normal_log_density
from mixinfer.rates import RateModel
from mixinfer.rates.modes import blocks, find_modes, log_joint

GROUPS = 8  # runs of the point sequence, whose spread gives the error
ERRORS_PER_SD = 3.5


@dataclass(frozen=True)
class Effort:
    """How hard to try. Past `usual_points`, sampling goes on only for errors above `acceptable`."""

    seed: int = 0
    acceptable: float = 0.05
    first_points: int = 256
    usual_points: int = 16_384
    most_points: int = 65_536
    progress: bool = False


@lru_cache(maxsize=8)
def normal_points(size: int, count: int, seed: int) -> Array:
    """Scrambled Sobol points as standard normals of shape (size, count), each followed by its mirror image."""
    from scipy.stats import qmc

    half = ndtri(qmc.Sobol(size, rng=seed).random(count // 2) + 2.0**-31).T
    return np.stack([half, -half], axis=2).reshape(size, count)


def log_mean_and_error(log_weights: Array) -> tuple[Array, Array]:
    """The log of each case's mean weight, and a bound on its error."""
    top = np.maximum(log_weights.max(axis=1, keepdims=True), -1e300)
    weights = np.exp(np.maximum(log_weights - top, -700))
    means = weights.reshape(len(weights), GROUPS, -1).mean(axis=2)
    mean = means.mean(axis=1)
    # The largest weight stands for the rare large ones that the points have missed.
    rare = (1 / mean - 1) / weights.shape[1]
    error = np.hypot(ERRORS_PER_SD * means.std(axis=1) / mean / np.sqrt(GROUPS - 1), rare)
    return np.where(top[:, 0] > -1e300, top[:, 0] + np.log(mean), -np.inf), error


def importance_sampler(
    model: RateModel, counts: Array, start: Array, tolerance: float, effort: Effort
) -> Evaluate:
    size = model.space.size

    def evaluate(t: Array, floor: Array) -> tuple[Array, Array]:
        shape = (len(counts), len(t))
        each_counts, each_t = np.repeat(counts, len(t), axis=0), np.tile(t, len(counts))
        modes, local = find_modes(model, each_counts, each_t, np.repeat(start, len(t), axis=1))
        roots = np.linalg.cholesky(local.precision())
        spreads = np.linalg.inv(roots).transpose(2, 0, 1)
        log_volumes = -np.log(np.einsum("cii->ci", roots)).sum(axis=1)
        values, errors = np.empty((2, len(each_t)))
        active, count = np.arange(len(each_t)), effort.first_points
        log_weights = np.empty((len(active), 0))
        while len(active):
            z = normal_points(size, count, effort.seed)[:, log_weights.shape[1] :]
            new = np.empty((len(active), z.shape[1]))
            for part in blocks(z.shape[1], size):
                for block in blocks(len(active), z[:, part].size):
                    cases = active[block]
                    v = (spreads[:, cases].reshape(-1, size) @ z[:, part]).reshape(size, len(cases), -1)
                    v += modes[:, cases, None]
                    new[block, part] = log_joint(model, each_counts[cases], each_t[cases], v)
            new += log_volumes[active, None] - standard_normal_log_density(z).sum(axis=0)
            log_weights = np.hstack([log_weights, new])
            values[active], errors[active] = log_mean_and_error(log_weights)
            allowed = tolerance if count < effort.usual_points else max(tolerance, 0.7 * effort.acceptable)
            level = (
                np.maximum(floor, values.reshape(shape).max(axis=1, keepdims=True) - 55)
                if floor.ndim == 0
                else floor
            )
            with np.errstate(invalid="ignore"):
                allowed = allowed * np.where(t == 0, 1, slack(level - values.reshape(shape))).ravel()
            going_on = (errors[active] > allowed[active]) & (count < effort.most_points)
            active, log_weights, count = active[going_on], log_weights[going_on], 2 * count
        return values.reshape(shape), errors.reshape(shape)

    return evaluate
