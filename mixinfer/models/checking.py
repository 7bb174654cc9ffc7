"""All the checks in one call."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mixinfer.inference.checks import predictive
from mixinfer.inference.checks.impacts import impacts, scores_and_intervals
from mixinfer.inference.checks.yields import fitted_mixture, grouping
from mixinfer.inference.doubts import with_bounded_factors
from mixinfer.inference.effort import Effort
from mixinfer.inference.misfit import expecting_misfit
from mixinfer.inference.posterior import posterior_draws
from mixinfer.inference.routes import METHODS
from mixinfer.likelihood import Likelihood
from mixinfer.models.base import Model, digest
from mixinfer.priors import PriorLike, Uniform
from mixinfer.priors.families import STANDARD
from mixinfer.results.check import Check
from mixinfer.results.check_summary import Nuisance
from mixinfer.results.curve import Curve
from mixinfer.results.draws import Draws
from mixinfer.results.findings import Finding, reported
from mixinfer.results.posterior import ImproperPosterior, signal_prior
from mixinfer.support.validation import Array, frozen, one_of, probability

LARGE_PULL = 3.0  # prior sds, which a right prior exceeds less than once in 370
CUT_RATIO = 20.0  # below the peak, where an improper posterior is cut


def check(
    model: Model,
    observed: Any,
    parameter: str | None = None,
    seed: int = 0,
    *,
    curve: Curve | None = None,
    level: float = 0.9,
    prior: PriorLike = None,
    method: str = "auto",
    progress: bool = True,
) -> Check:
    """Test whether a model describes the data, and find what its nuisance parameters do.

    Parameters
    ----------
    model
        Any model.
    observed
        The data, as for :meth:`Model.marginal_likelihood`.
    parameter
        The signal as ``"f"``, ``"s"`` or ``"mu"``; by default the model's own choice.
    seed
        Fixes the random draws, so that the same call gives the same result.
    curve
        The marginal likelihood of this model for these data, if you have it already.
    level
        Of the credible upper limit whose impacts are given.
    prior
        On the signal, throughout; flat by default.
    method
        ``"direct"`` for importance sampling, ``"sampler"`` for compiled Markov chains, or ``"pymc"`` for NUTS.
        ``"auto"`` takes the sampler for large models, and where the importance weights degenerate.
    progress
        Whether long work shows a progress bar.

    Returns
    -------
    Check
        The p-value, each nuisance parameter's pull and impact, the fitted yields, and the `draws` for ArviZ.

    Examples
    --------
    >>> import mixinfer as mi
    >>> model = mi.HistogramModel([1, 4, 8], [80, 30, 9], b=mi.Relative(0.05))
    >>> mi.check(model, [85, 33, 15]).p_value > 0.5, mi.check(model, [45, 73, 15]).p_value < 0.001
    (True, True)
    """
    probability(level)
    one_of(method, METHODS, "method")
    if curve is None:
        with expecting_misfit():  # the check itself says so
            curve = model.marginal_likelihood(observed, parameter=parameter, seed=seed, progress=progress)
    if not isinstance(curve, Curve):
        raise TypeError(f"A check needs the curve of the signal, not a {type(curve).__name__}; leave curve= out.")
    core, counts = model.prepare(observed, parameter or curve.parameter)
    _require_own_curve(curve := curve.to(core.interest), model, core, counts)
    core = with_bounded_factors(core, counts)[0]
    findings, limit, chosen = [], None, signal_prior(prior, curve.table.bounds)
    prior = None if prior is None else chosen
    try:
        limit = curve.upper_limit(level, prior)
    except ImproperPosterior:
        prior = Uniform(core.bounds[0], min(curve.support_interval(CUT_RATIO)[1], curve.table.nodes[-1]))
        message = f"A {chosen} prior gives no limit here, so these checks use a flat one, cut at {prior.upper:.4g}."
        findings.append(Finding("prior", message))
    posterior = curve.posterior(prior)
    draws = posterior_draws(core, counts, curve, prior, method, Effort(seed=seed, progress=progress))
    findings += reported(draws.findings)
    if any(each.checked_bins == 1 for each in core.channels):
        message = "A supplied ratio predicts no distribution of the scores, so only their number is checked."
        findings.append(Finding("ratio", message))

    rng, starts = np.random.default_rng(seed), grouping(core)[0]
    distance, replicated = predictive.distances(core, counts, starts, draws, curve.peak, rng)
    changes, errors = np.empty((2, 0, 2)), np.zeros(2)
    scores, intervals = scores_and_intervals(draws)
    if core.rows:
        changes, errors = impacts(curve, posterior, draws, scores, level)
    nuisances = list(_nuisances(core, draws, intervals, changes, limit is not None))
    order = np.argsort(-np.abs(changes[: 1 + (limit is not None)]).max(axis=(0, 2)), kind="stable")
    return Check(
        core.interest,
        curve.peak,
        level,
        limit,
        None if core.conditional and len(starts) == 1 else predictive.p_value(distance, replicated),
        distance,
        frozen(replicated),
        fitted_mixture(core, counts, draws, rng),
        {nuisances[index].name: nuisances[index] for index in order},
        (float(errors[0]), float(errors[1])),
        draws.method,
        draws.effective,
        (*findings, *_alarms(core, nuisances)),
        partial(
            draws.for_arviz,
            core.interest,
            {each.name: (core.slices[each.name], each.labels) for each in core.parameters},
        ),
        predictive.freedom(core, len(starts)),
        str(posterior.prior),
    )


def _require_own_curve(curve: Curve, model: Model, core: Likelihood, counts: Array) -> None:
    own = model.record(core, float(counts.sum()))
    other_model = (own.totals, own.nuisances, own.fixed) != (curve.record.totals, curve.nuisances, curve.record.fixed)
    if curve.method == "profile" or other_model or curve.record.digest not in ("", digest(core, counts)):
        raise ValueError("This curve is not the marginal likelihood of this model and data; leave curve= out.")


def _nuisances(core: Likelihood, draws: Draws, intervals: Array, changes: Array, limited: bool) -> Iterator[Nuisance]:
    means = draws.x @ draws.weights
    sds = np.sqrt((draws.x - means[:, None]) ** 2 @ draws.weights)
    centres, widths = np.full((2, len(means), 1), math.nan)
    for each in (each for each in core.parameters if not each.prior.is_free):
        centres[core.slices[each.name]], widths[core.slices[each.name]] = each.bounded_prior.mean, each.bounded_prior.sd
    standard = (each for each in core.parameters if each.shared and repr(each.prior) == repr(STANDARD))
    in_sigmas = {row for each in standard for row in each.rows}
    for row, name in enumerate(core.rows):
        (low, median, high), width = intervals[row].tolist(), widths[row, 0]
        on_peak, on_limit = (tuple(each) for each in changes[:, row].tolist())
        yield Nuisance(
            name,
            median,
            (low, high),
            float((means[row] - centres[row, 0]) / width) if math.isfinite(width) else None,
            float(sds[row] / width) if math.isfinite(width) else None,
            on_peak,
            on_limit if limited else None,
            "σ" if name in in_sigmas else "",
            name.partition("[")[0] * name.endswith("]"),
        )


def _alarms(core: Likelihood, nuisances: list[Nuisance]) -> Iterator[Finding]:
    if pulled := [each.name for each in nuisances if abs(each.pull or 0) > LARGE_PULL]:
        yield Finding("pull", f"The data pull these by more than {LARGE_PULL:g} prior sds: {', '.join(pulled)}.")
    priors = [each.prior for each in core.parameters for _ in each.rows]
    for each, prior in zip(nuisances, priors, strict=True):
        low, high = each.interval
        if isinstance(prior, Uniform) and prior.upper - high < (high - low) / 2:
            yield Finding(
                "bound", f"{each.name} reaches its upper bound, {prior.upper:g}, which so affects the result."
            )
