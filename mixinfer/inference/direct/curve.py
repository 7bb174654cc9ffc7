"""The direct integrator: quadrature and importance sampling in NumPy, with nothing to compile."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from mixinfer.inference.branches import affordable, branches
from mixinfer.inference.direct.importance import ImportanceSampler
from mixinfer.inference.effort import Effort, TooHard
from mixinfer.inference.forks import Fork, deepest, find_forks, variations
from mixinfer.inference.location import Location, layout, locate
from mixinfer.inference.modes import find_modes
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import Cases, blocks
from mixinfer.likelihood.modifiers import Scale
from mixinfer.results.quadrature import expectation, wide_knots
from mixinfer.results.table import Table
from mixinfer.results.tabulation import Evaluate, Request, summed, tabulate
from mixinfer.support.validation import Array

MANY_BINS = 100  # from about here, a point's cost lies in its bins and not in NumPy's overhead
NARROW_FROM = 1000  # events, from which the likelihood can be too narrow for the prior's knots to find


def integrate(model: Likelihood, counts: Array, request: Request, effort: Effort) -> Table:
    """Tabulate the marginal likelihood for counts of shape (experiments, bins)."""
    location = locate(model, counts)
    axis, span = layout(model, counts, location, request.depth)
    forks = forks_along(model, counts.mean(axis=0), location, span)
    if len(split := affordable(forks)) < len(forks) and effort.budget < math.inf:
        raise TooHard
    parts = [(each, locate(each, counts) if split else location) for each in branches(model, split)]
    if model.space.size > 1:  # sampling gets most of the tolerance, as it is dearer to refine than interpolation
        own, shared = (
            replace(request, tolerance=0.7 * request.tolerance),
            replace(effort, budget=effort.budget / len(parts)),
        )
        evaluate = summed([ImportanceSampler(each, counts, start.modes, own, shared) for each, start in parts])
        request, first_nodes = replace(request, tolerance=0.3 * request.tolerance), _first_nodes(model, counts)
    else:  # nodes are mostly cheap here, so accuracy is too
        gain, first_nodes = (5, 12) if _one_factor_in_many_bins(model) else (50, 24)
        request = replace(request, tolerance=request.tolerance / gain)
        evaluate = without_nuisances(model, counts)
        if model.space.size:
            evaluate = summed([_by_quadrature(each, counts, start, request.tolerance) for each, start in parts])
    return with_missed_modes(
        tabulate(evaluate, axis, model.bounds, span, request, first_nodes), len(forks) - len(split)
    )


def _first_nodes(model: Likelihood, counts: Array) -> int:
    """log L can bend sharply where a parameter meets a bound, or a rate its floor."""
    if model.signed or any(each.prior.is_free and each.prior.proper for each in model.parameters):
        return 21
    return 13 if len(counts) == 1 else 11  # for one experiment, a second round costs more than a few spare nodes


def forks_along(model: Likelihood, counts: Array, location: Location, span: tuple[float, float]) -> list[Fork]:
    """The forks at any value of the signal within the span."""
    if not variations(model) and not any(each.prior.dips for each in model.parameters):
        return []
    # Near both ends of the span, and where a peak mostly lies.
    cases = Cases.of(model, counts, span[0] + np.ptp(span) * np.array([0.02, 0.3, 0.9]))
    return deepest(find_forks(cases, find_modes(cases, location.modes.mean(axis=1, keepdims=True), accuracy=1.0).v))


def with_missed_modes(table: Table, unsplit: int) -> Table:
    """Each fork that had to stay unsplit can hide half of the likelihood."""
    return replace(table, errors=table.errors + math.log(2) * unsplit)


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
    prior = model.parameters[0].bounded_prior

    def evaluate(t: Array) -> tuple[Array, Array]:
        def log_likelihood(x: Array) -> Array:
            t_each, x_each = np.repeat(t, x[0].size)[None], x.reshape(1, 1, -1)
            parts = [
                model.log_likelihood(counts, t_each[:, block], x_each[..., block])
                for block in blocks(x.size, len(model.bins))
            ]
            return np.hstack(parts).reshape(len(counts), *x.shape)

        knots = np.tile(wide_knots(prior), (len(t), 1))
        if counts.sum(axis=1).min() > NARROW_FROM:
            modes = find_modes(Cases.of(model, counts.mean(axis=0), t), location.modes[:, :1])
            # In sds: knots around the bulk, and beyond which a normal has nothing left.
            around = modes.v.T + modes.local.precision.matrix()[:, 0] ** -0.5 * np.array([-8, -3, 0, 3, 8])
            few = knots[:, [0, -1]] if _one_factor_in_many_bins(model) else knots
            knots = np.hstack(
                [few, model.space.values(np.maximum(around, model.space.walls[0]).reshape(1, -1)).reshape(around.shape)]
            )
        integrals = expectation(log_likelihood, prior, knots, tolerance)
        return integrals.log_values, integrals.errors

    return evaluate
