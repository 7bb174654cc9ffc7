"""What is left of a variation's measured effect, once its own statistical error is allowed for.

The true effect on the log yields is a smooth function of the bin's position, plus a little in each bin on its own.
The sizes of both are averaged over by their marginal likelihood, so a clear effect stays and noise goes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from mixinfer.support.validation import Array

AMPLITUDES = np.array([1.0, 0.5, 0.25, 0.15, 0.1])  # of the Legendre polynomials from the first up
ROUGH_SHARES = np.array([0.03, 0.2, 1.0])  # of each bin's own part, beside the first polynomial
# Sides may share events with the nominal sample in ways that cannot be seen, and are then far less noisy.
NOISE_SHARES = np.array([1.0, 0.1, 0.01])
SIZES = 7  # of the effect, in even steps of the logarithm
FARTHEST = 3.5  # sds by which a bin may be moved, so that a narrow feature among many bins survives


@dataclass(frozen=True)
class Effect:
    """A posterior: the `mean`, with the covariance `factors` @ `factors`.T + diag(`variances`)."""

    mean: Array
    factors: Array
    variances: Array


def smooth_terms(positions: Array) -> Array:
    """Polynomials in the bins' positions, each with its prior size."""
    scaled = 2 * (positions - positions.min()) / (np.ptp(positions) or 1.0) - 1
    return np.polynomial.legendre.legvander(scaled, len(AMPLITUDES))[:, 1:] * AMPLITUDES


def shrink(
    measured: Array, noise: Array, terms: Array, noise_chances: Array, *, expected: bool
) -> tuple[Effect, Array]:
    """The true effect, given its `measured` values and their variances. Its level is left free.

    `noise_chances` is the prior on the first few `NOISE_SHARES`; their posterior is returned too.
    An effect that is `expected` has no chance of being far smaller than can be measured.
    """
    weights = 1 / noise
    level = weights @ measured / weights.sum()
    values, terms = measured - level, terms - weights @ terms / weights.sum()
    smallest = (weights @ (terms**2).sum(axis=1) + 1e-6) ** -0.5
    # From well below the noise to well above the largest value that stands 2 sds out of it.
    largest = max(3 * np.abs(values)[values**2 > 4 * noise].max(initial=0), 10 * smallest)
    steps = np.geomspace(smallest * (0.7 if expected else 0.1), largest, SIZES)
    chances = np.ones(SIZES) if expected else np.append(SIZES, np.ones(SIZES - 1))
    kinds = len(noise_chances)
    sizes, rough, share = (
        each.ravel() for each in np.meshgrid(steps, ROUGH_SHARES, NOISE_SHARES[:kinds], indexing="ij")
    )
    prior = np.multiply.outer(np.outer(chances, 0.5 ** np.arange(len(ROUGH_SHARES))), noise_chances + 1e-300).ravel()

    design = np.column_stack([np.ones(len(values)), terms])
    errors, own = share[:, None] * noise, (sizes * rough)[:, None] ** 2
    inverse = 1 / (errors + own)
    precision = (inverse @ (design[:, :, None] * design[:, None]).reshape(len(design), -1)).reshape(
        len(sizes), *2 * design.shape[1:]
    )
    np.einsum("hii->hi", precision)[:, 1:] += sizes[:, None] ** -2
    covariances, pulls = np.linalg.inv(precision), (inverse * values) @ design
    coefficients = (covariances @ pulls[..., None])[..., 0]
    misfit = inverse @ values**2 - (pulls * coefficients).sum(axis=1)
    volume = np.linalg.slogdet(precision)[1] + 2 * terms.shape[1] * np.log(sizes) - np.log(inverse).sum(axis=1)
    posterior = softmax(np.log(prior) - (misfit + volume) / 2)

    smoothed = errors * inverse  # how far each bin gives way to the polynomials
    mean = posterior @ (values + smoothed * (coefficients @ design.T - values))
    spread = (coefficients - posterior @ coefficients)[:, 1:]
    covariance = np.tensordot(posterior, covariances[:, 1:, 1:], 1) + spread.T * posterior @ spread
    roots, axes = np.linalg.eigh(covariance)
    reach = FARTHEST * np.sqrt(noise)
    effect = Effect(
        level + np.clip(mean, values - reach, values + reach),
        (posterior @ smoothed)[:, None] * terms @ (axes * np.sqrt(roots.clip(0))),
        posterior @ (smoothed * own),
    )
    return effect, posterior.reshape(-1, kinds).sum(axis=0)
