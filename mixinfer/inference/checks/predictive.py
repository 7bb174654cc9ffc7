"""A mixed predictive check (Gelman, Meng and Stern 1996): could the model have given these counts?

Replicates draw constrained parameters afresh from their priors. Drawn from the posterior, they would have
absorbed the very misfit that is sought. Only the signal and the free parameters come from the posterior.
"""

from __future__ import annotations

import numpy as np

from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import blocks
from mixinfer.likelihood.graph import floored
from mixinfer.results.draws import Draws
from mixinfer.support.validation import Array

REPLICATES = 4000  # they give a p-value of 0.05 to ±0.003
LARGEST_RATE = 1e15  # NumPy draws no Poisson counts much beyond


def _stabilized(counts: Array) -> Array:
    """Freeman and Tukey's transformation, after which a Poisson count has a variance near 1."""
    return np.sqrt(counts) + np.sqrt(counts + 1)


def distances(
    core: Likelihood, counts: Array, starts: Array, draws: Draws, peak: float, rng: np.random.Generator
) -> tuple[float, Array]:
    """The squared Mahalanobis distance from the model's predictions, of the data and of each replicate.

    Bins are first summed in groups that begin at `starts`. The signal comes from its posterior or stays at
    its `peak`, whichever suits the data better: the posterior always holds some signal, so on its own it
    would make a deficit look too rare.
    """
    rates, free = np.empty((2, len(starts), 2 * REPLICATES)), core.values.free[:, 0]
    for part in blocks(2 * REPLICATES, max(len(core.rows), len(core.bins)) // 25):
        t, fitted = draws.resampled(rates[..., part].shape[2], rng)
        x = core.space.draw(rng, len(t))
        x[free] = fitted[free]
        if core.interest == core.strength and not core.conditional:  # then one evaluation serves both signals
            background, signal = core.parts(np, 1.0, x)
            both = [floored(np, background, signal * each) for each in (t, peak)]
        else:
            both = [core.rates(np, each, x, counts.sum()) for each in (t, peak)]
        rates[..., part] = np.add.reduceat(both, starts, axis=1)
    grouped, rates = np.add.reduceat(counts, starts), np.nan_to_num(rates, nan=LARGEST_RATE).clip(0, LARGEST_RATE)
    found = [_distances(grouped, each, core.conditional, rng) for each in rates]
    return max(found, key=lambda pair: p_value(*pair))


def freedom(core: Likelihood, groups: int, signal: bool = True) -> int:
    """How many of the `groups` of bins are left to test the model, once its free parameters have been fitted."""
    return groups - int(core.values.free.sum()) - core.conditional - signal


def _distances(counts: Array, rates: Array, conditional: bool, rng: np.random.Generator) -> tuple[float, Array]:
    # Replicates that had also set the covariance would lie too close, and make the p-value too small.
    reference, rates = _stabilized(rates[:, ::2]), rates[:, 1::2].T
    covariance = np.atleast_2d(np.cov(reference))
    # Poisson noise adds 1 to the diagonal, which must also outweigh rounding where the priors are very wide.
    root = np.linalg.cholesky(covariance + np.diag(1 + 1e-12 * covariance.diagonal()))
    if conditional:
        replicates = rng.multinomial(round(counts.sum()), rates / rates.sum(axis=1, keepdims=True))
    else:
        replicates = rng.poisson(rates)
    residuals = _stabilized(np.vstack([counts, replicates])) - reference.mean(axis=1)
    squares = ((np.linalg.inv(root) @ residuals.T) ** 2).sum(axis=0)
    return float(squares[0]), squares[1:]


def p_value(observed: float, replicated: Array) -> float:
    """The data count as one more replicate, and ties count as extreme, so that it is never too small."""
    return float((1 + np.count_nonzero(replicated >= observed * (1 - 1e-9))) / (1 + len(replicated)))
