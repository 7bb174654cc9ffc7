"""An efficiency only rescales the signal, so L(s) is the mean of L(s · ε) at ε = 1.

That last integral is one-dimensional, which makes it accurate for any prior, however wide or skewed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mixinfer.likelihood import Likelihood
from mixinfer.priors import Prior
from mixinfer.results.quadrature import expectation, wide_knots
from mixinfer.results.table import Table
from mixinfer.results.tabulation import Request, axis_for, tabulate
from mixinfer.support.validation import Array


def with_efficiency_last(
    integrate: Callable[[Likelihood, Request], Table], model: Likelihood, request: Request
) -> Table:
    if model.efficiency is None:
        return integrate(model, request)
    prior = model.efficiency.bounded_prior
    reach = tuple(float(value * prior.quantile(np.array(2.0))) for value in request.reach)
    # The last integral is cheap, so it and its table get a fifteenth of the tolerance each, and this one the rest.
    # It goes deeper, as the mean over ε draws on values from further out.
    inner = integrate(
        model.without_efficiency,
        replace(request, tolerance=0.85 * request.tolerance, depth=request.depth + 4, reach=reach),
    )
    return _average_over_efficiency(inner, prior, model.bounds, request)


def _average_over_efficiency(inner: Table, prior: Prior, bounds: tuple[float, float], request: Request) -> Table:
    tolerance = request.tolerance / 15
    inner_error = inner.error(request.depth + 4)[:, None]
    # The inner curve's own knots matter only where it is narrower than the prior.
    inner_knots = inner.nodes[:: max(1, len(inner.nodes) // 10)]
    prior_knots = wide_knots(prior)

    def evaluate(s: Array) -> tuple[Array, Array]:
        divisor = np.where(s > 0, s, 1.0)[:, None]
        knots = np.hstack([np.tile(prior_knots, (len(s), 1)), inner_knots / divisor])
        integrals = expectation(lambda efficiency: inner(s[:, None, None] * efficiency), prior, knots, tolerance)
        return integrals.log_values, integrals.errors

    relevant = inner.nodes[(inner.depths() < request.depth + 4).any(axis=0)]
    low, middle, high = prior.quantile(np.array([-3.5, 0.0, 5.0]))
    request = replace(request, furthest=max([request.furthest / middle, *request.reach]))
    span = relevant[0] / high, min(relevant[-1] / max(low, middle / 10) * 1.5, bounds[1], request.furthest)
    gaps = (min(-inner.axis.low_pole / high, span[1] / 10), bounds[1])
    outer = tabulate(evaluate, axis_for(bounds, gaps, span), bounds, span, replace(request, tolerance=tolerance), 22)
    outer = replace(outer, growth=inner.growth)
    return replace(outer, errors=outer.errors + inner_error * outer.allowance())
