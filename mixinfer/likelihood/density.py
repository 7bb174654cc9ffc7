"""The joint density of counts and nuisance parameters, for many cases at once.

A *case* is one experiment at one value of the signal: counts have shape (cases, bins), t (cases,), and
coordinates v (rows, cases).
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mixinfer.likelihood.model import Likelihood
from mixinfer.support.validation import Array

BLOCK = 40_000  # numbers in one temporary array; more would leave the processor's cache


def blocks(count: int, numbers_each: int) -> Iterator[slice]:
    step = max(1, BLOCK // max(numbers_each, 1))
    return (slice(start, start + step) for start in range(0, count, step))


def log_joint(model: Likelihood, counts: Array, t: Array, v: Array, *, profile: bool = False) -> Array:
    """log(likelihood · prior) at coordinates of shape (rows, cases, points); −inf where it is undefined."""
    with np.errstate(all="ignore"):
        x, densities = prior_terms(model, v.reshape(len(v), v.shape[1] * v.shape[2]), profile)
        total = model.log_likelihood(counts, t[:, None], x.reshape(v.shape))
        total += densities.sum(axis=0).reshape(total.shape)
    total[~(total < np.inf)] = -np.inf
    return total


def prior_terms(model: Likelihood, v: Array, profile: bool) -> tuple[Array, Array]:
    x, densities = model.space.evaluate(v)
    if profile:  # a constraint term is the density of the value itself, and a free parameter has none
        for prior, rows in model.space.blocks:
            constraint = prior.log_constraint(x[rows]) if prior.proper else 0.0
            densities[rows] = np.where(np.isnan(densities[rows]), np.nan, constraint)
    return x, densities
