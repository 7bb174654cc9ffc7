"""Roughly where a likelihood lies, and an axis on which to tabulate it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mixinfer.inference.expansion import expand
from mixinfer.inference.modes import best_step, find_modes
from mixinfer.inference.precision import finite
from mixinfer.inference.survey import Survey, layout_of, survey
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import Cases
from mixinfer.likelihood.space import Space
from mixinfer.results.table import Axis
from mixinfer.results.tabulation import axis_for
from mixinfer.support.validation import Array

EMPTIED = 0.03  # of a nominal background: the best fit can empty it, but the fit without signal then does not


@dataclass(frozen=True)
class Location:
    """One entry for each experiment. `peak` may be outside the bounds."""

    peak: Array
    sd: Array
    one_event: Array  # the signal that adds or removes one event
    nearest_zero: Array  # how far below its lower bound the signal would cancel the background of a bin with events
    modes: Array
    survey: Survey | None = None  # for a parameter that does not act as a signal's strength does

    def start_for_fits(self, model: Likelihood) -> Array:
        """Values at which the constraint terms are highest, with the free parameters at these modes."""
        return np.where(model.values.free, model.space.values(self.modes), model.values.start)


def locate(model: Likelihood, counts: Array, space: Space | None = None) -> Location:
    """A few joint scoring steps in the signal and the nuisance parameters."""
    if model.guide is not None and (model.guide.prior.proper or not model.linear):
        found = survey(model, counts[0])
        best, sd = [found.heights.argmax()], np.diff(found.span(2.0)) / 4  # a normal's log L falls by 2 at ±2 sds
        return Location(found.t[best], sd, sd, np.full(1, np.inf), found.modes[:, best], found)
    space = space or model.space
    v, box = np.repeat(space.centre, len(counts), axis=1), space.box if len(space.boxed) else None
    events = counts.sum(axis=1) if model.conditional else np.ones(len(counts))
    lower, upper = model.bounds

    def line(v: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            slope, background = model.line(space.values(v))
        return (slope * events).T, (background * events).T

    slope, background = line(v)
    least = EMPTIED * background if model.signed and lower == 0 else -np.inf
    gained, lost = (np.maximum(sign * slope, 0).sum(axis=1) for sign in (1, -1))
    one_event = 1 / np.maximum(np.maximum(gained, lost), 1e-100)
    margin = np.minimum(one_event / 2, (upper - lower) / 4)  # off the bounds, where a rate can vanish
    excess = (counts - background).sum(axis=1) * one_event * np.where(gained >= lost, 1, -1)
    with np.errstate(all="ignore"):  # a negative signal must not empty a bin that has events
        emptying = np.where((counts > 0) & (slope < 0), np.maximum(background, 1e-3) / -slope, np.inf).min(axis=1)
    margin = np.minimum(margin, emptying / 4)
    top = np.minimum(upper, upper if model.conditional else emptying) - margin
    # Only an excess of over 10 sds moves the start, since a smaller one may be the background's error.
    t = np.where(excess**2 > 100 * counts.sum(axis=1) * one_event**2, excess, 0).clip(max(lower, 0) + margin, top)
    if model.signed:
        v = find_modes(Cases.of(model, counts, t, space), v, accuracy=1.0).v
        slope, background = line(v)
    for _ in range(12):  # a guess is enough, as the table extends itself; 6 to 24 steps serve alike
        local = expand(Cases.of(model, counts, t, space), v)
        along = slope / np.sqrt(local.variances)
        coupling = local.precision.coupling(along[..., None])[..., 0]
        solved = local.precision.solve(finite(np.stack([local.gradient, coupling], axis=2)))
        information = (along**2).sum(axis=1) - (coupling * solved[:, :, 1]).sum(axis=1)
        information = np.fmax(information, (one_event * (counts.sum(axis=1) + 1)) ** -2)
        score = (slope * (counts / local.rates - 1)).sum(axis=1) - (coupling * solved[:, :, 0]).sum(axis=1)
        peak = t + finite(score / information)
        shift = np.clip(peak, (0 if model.signed else lower) + margin, top) - t
        steps = finite(solved[:, :, 0] - solved[:, :, 1] * shift[:, None])
        t = t + shift
        v = best_step(Cases.of(model, counts, t, space), v, steps.T, box)[0]
        slope, background = line(v)
        # The step was under 2 sds; anything from 2 to 8 serves.
        if (shift**2 * information + (solved[:, :, 0] * local.gradient).sum(axis=1) < 4).all():
            break
    with np.errstate(all="ignore"):
        cancelling = np.where((counts > 0) & (slope > 0), np.maximum(background, least) / slope, np.inf).min(axis=1)
    return Location(peak, information**-0.5, one_event, cancelling + max(lower, -1e300), v)


def empties_a_bin(model: Likelihood, counts: Array, depth: float) -> bool:
    """Whether a negative signal comes near to cancelling a bin that has events, within `depth` of the peak."""
    if model.conditional or not model.signed:
        return False
    slope, background = (each[:, 0] for each in model.line(model.vector()))
    if not (falling := (counts > 0) & (slope < 0)).any():
        return False
    top = layout(model, counts[None], locate(model, counts[None]), depth)[1][1]
    return bool(top > 0.5 * (background[falling] / -slope[falling]).min())  # half way, as `top` is only a guess


def layout(model: Likelihood, counts: Array, location: Location, depth: float) -> tuple[Axis, tuple[float, float]]:
    """An axis on which log L is smooth, and a guess at the range within `depth` of the peaks."""
    if location.survey is not None:
        return layout_of(model, counts[0], location.survey, depth)
    lower, upper = model.bounds
    peak = np.clip(location.peak, lower, upper)
    half = np.hypot(location.peak - peak, location.sd * math.sqrt(2 * depth))
    # Poisson likelihoods are skewed: they fall by at most 1 for each expected event.
    stop = np.maximum(location.peak + half, peak)
    # A span that is too short costs another round of nodes. Half or twice the 0.1 makes little difference.
    stop += 0.1 * (stop - peak) + 1.1 * depth * location.one_event
    span = max(float(np.minimum(location.peak - half, peak).min()), lower), min(float(stop.max()), upper)
    low_gap = min(location.nearest_zero.min(), span[1] - lower)
    if lower < 0 and model.rows:  # the bound is where a nominal rate vanishes, which the nuisance parameters blur
        low_gap = max(low_gap, location.sd.min())
    high_gap = upper - lower
    if model.conditional:  # at f = 1 it is the signal that can fail to explain a bin
        slope, background = model.line(model.vector())
        falling = (counts > 0).any(axis=0) & (slope[:, 0] < 0)
        high_gap = ((slope + background)[falling] / -slope[falling]).min(initial=1.0)
    gaps = (max(float(low_gap), 0.0), float(high_gap) if high_gap > 1e-9 else 0.0)
    return axis_for(model.bounds, gaps, span), span
