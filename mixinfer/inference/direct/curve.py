"""The direct integrator: quadrature and importance sampling in NumPy, with nothing to compile."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from mixinfer.inference.branches import MOST_SPLITS, branches, one_sided
from mixinfer.inference.direct.importance import Effort, ImportanceSampler
from mixinfer.inference.modes import Location, find_modes, locate
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import blocks
from mixinfer.likelihood.modifiers import Scale
from mixinfer.priors import Prior, PriorLike
from mixinfer.results.posterior import signal_prior, weigh
from mixinfer.results.quadrature import expectation
from mixinfer.results.table import Axis, Table
from mixinfer.results.tabulation import Evaluate, Request, axis_for, summed, tabulate
from mixinfer.support.validation import Array

MANY_BINS = 100
NEGLIGIBLE_SHARE = 1e-4
NARROW_FROM = 1000  # events, from which the likelihood can be too narrow for the prior's knots to find


def integrate(model: Likelihood, counts: Array, request: Request, effort: Effort) -> Table:
    """Tabulate the marginal likelihood for counts of shape (experiments, bins).

    An efficiency only rescales the signal, so L(s) is the mean of L(s · ε | ε = 1). That last integral is
    one-dimensional, which makes it accurate for any prior, however wide or skewed.
    """
    if model.efficiency is None:
        return _integrate_the_rest(model, counts, request, effort)
    prior = model.efficiency.prior
    reach = tuple(float(value * prior.quantile(np.array(2.0))) for value in request.reach)
    inner_request = Request(0.85 * request.tolerance, request.depth + 4, reach)
    inner = _integrate_the_rest(model.without_efficiency, counts, inner_request, effort)
    return _average_over_efficiency(inner, prior, model.bounds, request)


def _integrate_the_rest(model: Likelihood, counts: Array, request: Request, effort: Effort) -> Table:
    location, two_modes = locate(model, counts), one_sided(model, counts.mean(axis=0))
    parts = [(each, locate(each, counts) if two_modes else location) for each in branches(model, two_modes)]
    if model.space.size > 1:
        own = replace(request, tolerance=0.7 * request.tolerance)
        evaluate = summed([ImportanceSampler(each, counts, start.modes, own, effort) for each, start in parts])
        request, first_nodes = replace(request, tolerance=0.3 * request.tolerance), 11
    else:  # nodes are mostly cheap here, so accuracy is too
        gain, first_nodes = (5, 12) if _one_factor_in_many_bins(model) else (50, 24)
        request = replace(request, tolerance=request.tolerance / gain)
        evaluate = without_nuisances(model, counts)
        if model.space.size:
            evaluate = summed([_by_quadrature(each, counts, start, request.tolerance) for each, start in parts])
    axis, span = layout(model, counts, location, request.depth)
    return with_missed_modes(tabulate(evaluate, axis, model.bounds, span, request, first_nodes), two_modes)


def with_missed_modes(table: Table, two_modes: list[str]) -> Table:
    """Each parameter that had to stay unsplit can hide half of the likelihood."""
    return replace(table, errors=table.errors + math.log(2) * len(two_modes[MOST_SPLITS:]))


def likely_branches(
    model: Likelihood, counts: Array, two_modes: list[str], prior: PriorLike, seed: int
) -> list[tuple[float, Likelihood]]:
    """The branches worth sampling, each after its posterior probability under a prior on the signal."""
    if not two_modes:
        return [(1.0, model)]
    parts = branches(model, two_modes)
    tables = [integrate(each, counts[None], Request(0.02), Effort(seed)) for each in parts]
    shares = softmax([weigh(table, signal_prior(prior, table.bounds)).log_values[0, 0] for table in tables])
    return [(share, each) for share, each in zip(shares, parts, strict=True) if share >= NEGLIGIBLE_SHARE]


def layout(model: Likelihood, counts: Array, location: Location, depth: float) -> tuple[Axis, tuple[float, float]]:
    """An axis on which log L is smooth, and a guess at the range within `depth` of the peaks."""
    lower, upper = model.bounds
    peak = np.clip(location.peak, lower, upper)
    half = np.hypot(location.peak - peak, location.sd * math.sqrt(2 * depth))
    # Poisson likelihoods are skewed: they fall by at most 1 for each expected event.
    stop = np.maximum(location.peak + half, peak) * 1.1 - 0.1 * peak + 1.1 * depth * location.one_event
    span = max(float(np.minimum(location.peak - half, peak).min()), lower), min(float(stop.max()), upper)
    low_gap = min(location.nearest_zero.min(), span[1] - lower)
    high_gap = upper - lower
    if model.conditional:  # at f = 1 it is the signal that can fail to explain a bin
        slope, background = model.parts(np, model.vector())
        falling = (counts > 0).any(axis=0) & (slope[:, 0] < 0)
        high_gap = ((slope + background)[falling] / -slope[falling]).min(initial=1.0)
    gaps = (max(float(low_gap), 0.0), float(high_gap) if high_gap > 1e-9 else 0.0)
    return axis_for(model.bounds, gaps, span), span


def without_nuisances(model: Likelihood, counts: Array) -> Evaluate:
    def evaluate(t: Array) -> tuple[Array, Array]:
        values = model.log_likelihood(counts, t[None], np.empty((0, 1, len(t))))
        return values, np.zeros_like(values)

    return evaluate


def _one_factor_in_many_bins(model: Likelihood) -> bool:
    """As with a supplied ratio. Each point is then costly, but the likelihood has only one mode."""
    modifiers = (each for channel in model.channels for part in channel.components for each in part.modifiers)
    return model.space.size == 1 and len(model.bins) > MANY_BINS and all(isinstance(each, Scale) for each in modifiers)


def _by_quadrature(model: Likelihood, counts: Array, location: Location, tolerance: float) -> Evaluate:
    prior = model.parameters[0].prior

    def evaluate(t: Array) -> tuple[Array, Array]:
        def log_likelihood(x: Array) -> Array:
            t_each, x_each = np.repeat(t, x[0].size)[None], x.reshape(1, 1, -1)
            parts = [
                model.log_likelihood(counts, t_each[:, block], x_each[..., block])
                for block in blocks(x.size, len(model.bins))
            ]
            return np.hstack(parts).reshape(len(counts), *x.shape)

        knots = np.tile(_wide_knots(prior), (len(t), 1))
        if counts.sum(axis=1).min() > NARROW_FROM:
            modes, local = find_modes(model, np.tile(counts.mean(axis=0), (len(t), 1)), t, location.modes[:, :1])
            around = modes.T + local.precision()[:, 0] ** -0.5 * np.array([-8, -3, 0, 3, 8])
            few = knots[:, [0, -1]] if _one_factor_in_many_bins(model) else knots
            knots = np.hstack([few, prior.value(np.maximum(around, prior.lowest_coordinate))])
        integrals = expectation(log_likelihood, prior, knots, tolerance)
        return integrals.log_values, integrals.errors

    return evaluate


def _wide_knots(prior: Prior) -> Array:
    """Knots that reach as far as data could pull a parameter."""
    knots = prior.knots
    beyond = max(abs(knots[0]), abs(knots[-1])) * np.array([10.0, 1e3, 1e6, 1e10])
    return np.concatenate([knots, beyond[: 4 * math.isinf(prior.upper)], -beyond[: 4 * math.isinf(prior.lower)]])


def _average_over_efficiency(inner: Table, prior: Prior, bounds: tuple[float, float], request: Request) -> Table:
    tolerance = request.tolerance / 15
    inner_error = inner.error(request.depth + 4)[:, None]
    # The inner curve's own knots matter only where it is narrower than the prior.
    inner_knots = inner.nodes[:: max(1, len(inner.nodes) // 10)]
    prior_knots = _wide_knots(prior)

    def evaluate(s: Array) -> tuple[Array, Array]:
        divisor = np.where(s > 0, s, 1.0)[:, None]
        knots = np.hstack([np.tile(prior_knots, (len(s), 1)), inner_knots / divisor])
        integrals = expectation(lambda efficiency: inner(s[:, None, None] * efficiency), prior, knots, tolerance)
        return integrals.log_values, integrals.errors

    relevant = inner.nodes[(inner.depths() < request.depth + 4).any(axis=0)]
    low, middle, high = prior.quantile(np.array([-3.5, 0.0, 5.0]))
    span = relevant[0] / high, min(relevant[-1] / max(low, middle / 10) * 1.5, bounds[1])
    gaps = (min(-inner.axis.low_pole / high, span[1] / 10), bounds[1])
    outer = tabulate(evaluate, axis_for(bounds, gaps, span), bounds, span, replace(request, tolerance=tolerance), 22)
    return replace(outer, errors=outer.errors + inner_error)
