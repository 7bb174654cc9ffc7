"""Conditional modes of the nuisance parameters, for many experiments and values of the signal at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mixinfer.inference.expansion import Expansion, expand
from mixinfer.likelihood.density import log_joint
from mixinfer.likelihood.model import Likelihood
from mixinfer.support.validation import Array

_STEPS = np.array([1.0, 1.7, 0.5, 0.15, 0.02])


def _best_step(
    model: Likelihood, counts: Array, t: Array, v: Array, steps: Array, profile: bool
) -> tuple[Array, Array]:
    """The best point along `steps`, and whether it beats `v`."""
    trials = v[:, :, None] + steps[:, :, None] * np.append(_STEPS, 0.0)
    heights = log_joint(model, counts, t, trials, profile=profile)
    best = heights.argmax(axis=1)
    moved = (best < len(_STEPS)) & np.isfinite(heights.max(axis=1))
    return np.where(moved, trials[:, np.arange(len(t)), best], v), moved


def find_modes(
    model: Likelihood, counts: Array, t: Array, start: Array, *, accuracy: float = 0.02, profile: bool = False
) -> tuple[Array, Expansion]:
    """Fisher scoring with a line search, until a further step would gain less than `accuracy`."""
    v = np.array(np.broadcast_to(start, (len(start), len(t))))
    active, damping = np.arange(len(t)), np.ones(len(t))
    result = local = expand(model, counts, t, v, profile=profile)
    for _ in range(200):
        steps = local.solve(local.gradient[:, :, None])[:, :, 0]
        gain = (steps * local.gradient).sum(axis=1) / 2
        steps = np.nan_to_num(steps.T) * damping[active]
        v[:, active], moved = _best_step(model, counts[active], t[active], v[:, active], steps, profile)
        damping[active] = np.where(moved, np.minimum(damping[active] * 30, 1), damping[active] / 300)
        active = active[(gain > accuracy) & (damping[active] > 1e-20)]
        if not len(active):
            break
        local = expand(model, counts[active], t[active], v[:, active], profile=profile)
        result.update(active, local)
    return v, result


@dataclass(frozen=True)
class Location:
    """Roughly where each experiment's likelihood lies. `peak` may be outside the bounds."""

    peak: Array
    sd: Array
    one_event: Array  # the signal that adds one event
    nearest_zero: Array  # how far below 0 the signal would cancel the background of a bin with events
    modes: Array


def locate(model: Likelihood, counts: Array) -> Location:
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
        coupling = local.coupling(along)
        solved = local.solve(np.stack([local.gradient, coupling], axis=2))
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
