"""Conditional modes of the nuisance parameters, for many experiments and values of the signal at once.

A *case* is one experiment at one value of the signal: counts have shape (cases, bins), t (cases,), and
coordinates v (rows, cases).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mixinfer.checks import Array
from mixinfer.rates.model import RateModel

_STEPS = np.array([1.0, 1.7, 0.5, 0.15, 0.02])
BLOCK = 40_000  # numbers in one temporary array; more would leave the processor's cache


def blocks(count: int, numbers_each: int) -> Iterator[slice]:
    step = max(1, BLOCK // max(numbers_each, 1))
    return (slice(start, start + step) for start in range(0, count, step))


def log_joint(model: RateModel, counts: Array, t: Array, v: Array, *, profile: bool = False) -> Array:
    """log(likelihood · prior) at coordinates of shape (rows, cases, points); −inf where it is undefined."""
    with np.errstate(all="ignore"):
        x, densities = _prior_terms(model, v.reshape(len(v), v.shape[1] * v.shape[2]), profile)
        total = model.log_likelihood(counts, t[:, None], x.reshape(v.shape))
        total += densities.sum(axis=0).reshape(total.shape)
    total[~(total < np.inf)] = -np.inf
    return total


def _prior_terms(model: RateModel, v: Array, profile: bool) -> tuple[Array, Array]:
    x, densities = model.space.evaluate(v)
    if profile:  # a constraint term is the density of the value itself, and a free parameter has none
        for prior, rows in model.space.blocks:
            constraint = prior.log_constraint(x[rows]) if prior.proper else 0.0
            densities[rows] = np.where(np.isnan(densities[rows]), np.nan, constraint)
    return x, densities


@dataclass(frozen=True)
class Expansion:
    """The log joint density to second order, with the cases on the first axis."""

    rates: Array  # (cases, bins)
    slopes: Array  # (cases, rows, bins): dλ/dv over √λ
    stiffness: Array  # (cases, rows): the part of the precision that is diagonal
    gradient: Array  # (cases, rows)

    def precision(self) -> Array:
        """Fisher's information plus the priors' curvature."""
        matrix = self.slopes @ self.slopes.transpose(0, 2, 1)
        np.einsum("cii->ci", matrix)[...] += self.stiffness
        return matrix

    def spreads(self) -> tuple[Array, Array]:
        """Each case's Gaussian as a map of standard normals, with shape (rows, cases, rows), and its log volume."""
        roots = np.linalg.cholesky(self.precision())
        return np.linalg.inv(roots).transpose(2, 0, 1), -np.log(np.einsum("cii->ci", roots)).sum(axis=1)


def expand(model: RateModel, counts: Array, t: Array, v: Array, *, profile: bool = False) -> Expansion:
    """Central differences, so that the rates' formula is all that a modifier needs."""
    size, cases = v.shape
    step = 1e-3 * np.minimum(model.space.width, v - model.space.lowest)
    with np.errstate(all="ignore"):
        x, prior = (
            terms.reshape(size, 3, cases)
            for terms in _prior_terms(model, np.concatenate([v, v + step, v - step], axis=1), profile)
        )
        rates = np.empty((len(model.bins), 2 * size + 1, cases))
        diagonal, events = np.arange(size), counts.sum(axis=1)
        for block in blocks(cases, 2 * size * max(size, len(rates))):
            points = np.repeat(x[:, :1, block], 2 * size + 1, axis=1)
            points[diagonal, 1 + diagonal] = x[:, 1, block]
            points[diagonal, 1 + size + diagonal] = x[:, 2, block]
            t_each, events_each = (np.tile(each[block], 2 * size + 1) for each in (t, events))
            found = model.rates(np, t_each, points.reshape(size, len(t_each)), events_each)
            rates[:, :, block] = found.reshape(len(rates), 2 * size + 1, -1)
        centre = np.maximum(rates[:, 0], 1e-100)
        up, down = rates[:, 1 : size + 1] - rates[:, :1], rates[:, :1] - rates[:, size + 1 :]
        slopes = (up + down) / (2 * step)
        excess = counts.T / centre - 1
        gradient = np.einsum("jc,jpc->pc", excess, slopes) + (prior[:, 1] - prior[:, 2]) / (2 * step)
        slopes /= np.sqrt(centre)[:, None]
        curvature = (2 * prior[:, 0] - prior[:, 1] - prior[:, 2]) / step**2
        curvature = np.fmax(curvature, (1e-6 if profile else 1e-2) / model.space.width**2)
        # Fisher's information lacks Σ (λ − n) · ∂²log λ. Its diagonal is free, and matters in tense fits.
        misfit = np.einsum("jc,jpc->pc", excess, slopes**2) - np.einsum("jc,jpc->pc", excess, up - down) / step**2
        stiffness = curvature + np.fmax(misfit, -0.7 * curvature)
    return Expansion(centre.T, np.ascontiguousarray(slopes.transpose(2, 1, 0)), stiffness.T, gradient.T)


def _best_step(model: RateModel, counts: Array, t: Array, v: Array, steps: Array, profile: bool) -> tuple[Array, Array]:
    """The best point along `steps`, and whether it beats `v`."""
    trials = v[:, :, None] + steps[:, :, None] * np.append(_STEPS, 0.0)
    heights = log_joint(model, counts, t, trials, profile=profile)
    best = heights.argmax(axis=1)
    moved = (best < len(_STEPS)) & np.isfinite(heights.max(axis=1))
    return np.where(moved, trials[:, np.arange(len(t)), best], v), moved


def find_modes(
    model: RateModel, counts: Array, t: Array, start: Array, *, accuracy: float = 0.02, profile: bool = False
) -> tuple[Array, Expansion]:
    """Fisher scoring with a line search, until a further step would gain less than `accuracy`."""
    v = np.array(np.broadcast_to(start, (len(start), len(t))))
    active, damping = np.arange(len(t)), np.ones(len(t))
    result = local = expand(model, counts, t, v, profile=profile)
    for _ in range(200):
        steps = np.linalg.solve(local.precision(), local.gradient[:, :, None])[:, :, 0]
        gain = (steps * local.gradient).sum(axis=1) / 2
        steps = np.nan_to_num(steps.T) * damping[active]
        v[:, active], moved = _best_step(model, counts[active], t[active], v[:, active], steps, profile)
        damping[active] = np.where(moved, np.minimum(damping[active] * 30, 1), damping[active] / 300)
        active = active[(gain > accuracy) & (damping[active] > 1e-20)]
        if not len(active):
            break
        local = expand(model, counts[active], t[active], v[:, active], profile=profile)
        for name, values in vars(local).items():
            getattr(result, name)[active] = values
    return v, result


@dataclass(frozen=True)
class Location:
    """Roughly where each experiment's likelihood lies. `peak` may be outside the bounds."""

    peak: Array
    sd: Array
    one_event: Array  # the signal that adds one event
    nearest_zero: Array  # how far below 0 the signal would cancel the background of a bin with events
    modes: Array


def locate(model: RateModel, counts: Array) -> Location:
    """A few joint scoring steps in the signal and the nuisance parameters."""
    v = np.repeat(model.space.centre, len(counts), axis=1)
    events = counts.sum(axis=1) if model.conditional else np.ones(len(counts))
    lower, upper = model.bounds

    def parts(v: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            slope, background = model.parts(np, model.space.values(v))
        return (slope * events).T, (background * events).T

    slope, background = parts(v)
    one_event = 1 / np.maximum(np.maximum(slope, 0).sum(axis=1), 1e-100)
    margin = np.minimum(one_event / 2, (upper - lower) / 4)
    excess = (counts - background).sum(axis=1) * one_event
    t = np.clip(
        np.where(excess**2 > 100 * counts.sum(axis=1) * one_event**2, excess, 0),
        max(lower, 0) + margin,
        upper - margin,
    )
    for _ in range(12):
        local = expand(model, counts, t, v)
        along = slope / np.sqrt(local.rates)
        coupling = (local.slopes @ along[:, :, None])[:, :, 0]
        solved = np.linalg.solve(local.precision(), np.stack([local.gradient, coupling], axis=2))
        information = (along**2).sum(axis=1) - (coupling * solved[:, :, 1]).sum(axis=1)
        information = np.fmax(information, (one_event * (counts.sum(axis=1) + 1)) ** -2)
        score = (slope * (counts / local.rates - 1)).sum(axis=1) - (coupling * solved[:, :, 0]).sum(axis=1)
        peak = t + np.nan_to_num(score / information)
        shift = np.clip(peak, lower + margin, upper - margin) - t
        steps = np.nan_to_num(solved[:, :, 0] - solved[:, :, 1] * shift[:, None])
        t = t + shift
        v = _best_step(model, counts, t, v, steps.T, False)[0]
        slope, background = parts(v)
        if (shift**2 * information + (solved[:, :, 0] * local.gradient).sum(axis=1) < 4).all():
            break
    with np.errstate(all="ignore"):
        cancelling = np.where((counts > 0) & (slope > 0), background / slope, np.inf).min(axis=1)
    return Location(peak, information**-0.5, one_event, cancelling, v)
