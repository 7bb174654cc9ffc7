"""CLs, its limit and the significance, for any model."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from mixinfer.inference.cls import Hypotheses
from mixinfer.inference.routes import require_possible
from mixinfer.inference.toys import Toys
from mixinfer.likelihood import Likelihood
from mixinfer.models.base import Model
from mixinfer.models.known_ratio import RoundedRatios
from mixinfer.results.cls import USUAL_LEVEL, CLs, CLsLimit, Profiles, Significance, ToyGrid
from mixinfer.results.findings import Finding, reported
from mixinfer.results.table import require_within
from mixinfer.studies.pools import Pool
from mixinfer.studies.truth import hold_nuisances
from mixinfer.support.threads import one_thread
from mixinfer.support.validation import Array, probability, whole_number

FEWEST_TOYS, MOST_TOYS = 100, 1_000_000  # of the fewest, only five lie in a tail of 5%


def with_fixed_bins(model: Model, source: Pool | None) -> Model:
    """The model with bins that other experiments could fill too. Only one with a supplied ratio changes."""
    if not isinstance(model, Model):
        raise TypeError(f"Give a mixinfer model, such as mi.BinnedModel, not a {type(model).__name__}.")
    fixed = model.with_fixed_bins([source.samples] if source else [events for _, events in model.views])
    if isinstance(fixed, RoundedRatios):
        fixed.empty_the_last_bin()
    return fixed


def core_and_counts(model: Model, observed: Any, parameter: str | None) -> tuple[Likelihood, Array]:
    """With no `observed` data, the counts are the expected background."""
    if observed is None:
        if (parameter or model.default_parameter) == "f":
            raise ValueError("Without data the number of events is unknown, so f is too. Give the model its b.")
        core = model.rate_model(parameter)
        hold_nuisances(core, 0.0, None, "prior")  # refuses a background of unknown size
        counts = core.rates(np, 0.0, core.vector())[:, 0]
    else:
        core, counts = model.prepare(observed, parameter)
    require_possible(core, counts)
    return core, counts


def hypotheses_for(model: Model, observed: Any, parameter: str | None) -> Hypotheses:
    """With no `observed` data, the counts are those at the measurements that the constraint terms state."""
    core, counts = core_and_counts(model, observed, parameter)
    return Hypotheses(core, core.rates(np, 0.0, core.values.start)[:, 0] if observed is None else counts)


def predicted_signal(model: Model, core: Likelihood, events: float) -> float | None:
    """The value of the parameter of interest at which mu is 1."""
    scales = model.scales(core.interest, events)
    return scales[core.interest] / scales["mu"] if {"mu", core.interest} <= set(scales) else None


def distinct(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """The first of each kind and weight."""
    kept: dict[tuple[str, bool], Finding] = {}
    for each in findings:
        kept.setdefault((each.kind, each.serious), each)
    return tuple(kept.values())


def number_of_toys(size: int) -> int:
    if whole_number(size, "toys", FEWEST_TOYS) > MOST_TOYS:
        raise ValueError(f"toys can be at most {MOST_TOYS:,}, not {size:,}.")
    return int(size)


def tabulated(
    fits: Hypotheses,
    levels: tuple[float, float],
    toys: int | None,
    seed: int,
    progress: bool,
    also: Iterable[float] = (),
) -> tuple[Profiles | ToyGrid, Toys | None]:
    """What gives the limits between two levels; and the toys, if any, which are `also` drawn at these signals."""
    profiles = fits.profiles(max(levels[0], min(levels[1], USUAL_LEVEL)), levels[1])
    limits = np.concatenate([profiles.limits(level) for level in levels])
    if toys is None or not len(known := limits[np.isfinite(limits)]):
        return profiles, None
    # Toys give higher limits where events are few.
    signals = np.minimum([known.min(), np.median(known), 1.2 * known.max(), *also], fits.model.bounds[1])
    drawn = Toys(fits, signals.tolist(), number_of_toys(toys), seed, progress)
    return drawn.grid(levels, known), drawn


def limit_doubts(fits: Hypotheses, found: Profiles | ToyGrid, drawn: Toys | None, level: float) -> list[Finding]:
    limits = found.limits(level)
    known = limits[np.isfinite(limits)]
    doubts = drawn.findings if drawn else fits.few_events(float(np.median(known))) if len(known) else []
    message = f"CLs levels off above {1 - level:.3g} as the signal grows, so some of the limits are infinite."
    unbounded = Finding("limit", f"{message} Look for factors or variations that can remove the signal.")
    return doubts + [unbounded] * (len(known) < len(limits))


def _findings(model: Model, fits: Hypotheses, more: Iterable[Finding]) -> tuple[Finding, ...]:
    return (*model.findings, *reported(distinct([*fits.findings, *more])))


def cls(
    model: Model,
    observed: Any,
    value: float = 1.0,
    *,
    parameter: str | None = None,
    toys: int | None = None,
    seed: int = 0,
    source: Pool | None = None,
    progress: bool = True,
) -> CLs:
    """The frequentist test of one value of the signal, by the profile likelihood ratio q̃, as in pyhf.

    Parameters
    ----------
    model, observed
        As for :meth:`Model.marginal_likelihood`. With ``observed=None``, only the expected values are given.
    value, parameter
        The signal to test, in the model's default parameter unless another is named.
    toys, seed
        Use so many pseudo-experiments for each hypothesis, in place of the asymptotic form.
    source
        Simulated scores, for a model whose supplied ratio does not say how they are distributed.
    progress
        Whether long work shows a bar.

    Returns
    -------
    CLs
        Its `observed` value, and five `expected` ones from −2σ to +2σ.
    """
    with one_thread():
        fits = hypotheses_for(with_fixed_bins(model, source), observed, parameter)
        require_within(np.array([value], dtype=float), fits.model.bounds, fits.model.interest)
        if toys is None or value == 0:
            found, error, doubts = np.exp(fits.log_cls(float(value))), 0.0, fits.few_events(value)
        else:
            drawn = Toys(fits, [float(value)], number_of_toys(toys), seed, progress)
            (found, error), doubts = drawn.cls(float(value)), drawn.findings
    return CLs(
        float(value),
        None if observed is None else float(found[0]),
        tuple(found[1:].tolist()),
        parameter=fits.model.interest,
        toys=toys,
        error=float(error * found[0]),
        findings=_findings(model, fits, doubts),
    )


def cls_limit(
    model: Model,
    observed: Any,
    level: float = 0.95,
    *,
    parameter: str | None = None,
    toys: int | None = None,
    seed: int = 0,
    source: Pool | None = None,
    progress: bool = True,
) -> CLsLimit:
    """The frequentist upper limit: the signal at which CLs falls to 1 − `level`.

    Parameters
    ----------
    model, observed
        As for :func:`cls`.
    level
        The confidence level.
    parameter, toys, seed, source, progress
        As for :func:`cls`.

    Returns
    -------
    CLsLimit
        Its `observed` value, and five `expected` ones from −2σ to +2σ. One that does not exist is infinite.

    Examples
    --------
    >>> import mixinfer as mi
    >>> round(mi.cls_limit(mi.CountingModel(b=100.0), 100).observed)
    21
    """
    level = probability(level)
    with one_thread():
        fits = hypotheses_for(with_fixed_bins(model, source), observed, parameter)
        found, drawn = tabulated(fits, (level, level), toys, seed, progress)
    limits, doubts = found.limits(level), limit_doubts(fits, found, drawn, level)
    return CLsLimit(
        level,
        None if observed is None else float(limits[0]),
        tuple(limits[1:].tolist()),
        parameter=fits.model.interest,
        toys=toys,
        error=found.error(level) if isinstance(found, ToyGrid) else 0.0,
        findings=_findings(model, fits, doubts),
    )


def significance(
    model: Model,
    observed: Any,
    *,
    signal: float | None = None,
    parameter: str | None = None,
    toys: int | None = None,
    seed: int = 0,
    source: Pool | None = None,
    progress: bool = True,
) -> Significance:
    """The frequentist test of no signal, by the profile likelihood ratio q₀.

    Parameters
    ----------
    model, observed, parameter, toys, seed, source, progress
        As for :func:`cls`.
    signal
        The true signal for the expected significance; by default the model's own prediction, mu = 1.

    Returns
    -------
    Significance
        The observed `z` and `p_value`, and the median `expected` z.

    Examples
    --------
    >>> import mixinfer as mi
    >>> round(mi.significance(mi.CountingModel(b=100.0), 130).z, 1)
    2.9
    """
    with one_thread():
        fits = hypotheses_for(with_fixed_bins(model, source), observed, parameter)
        if (
            signal := predicted_signal(model, fits.model, fits.events) if signal is None else float(signal)
        ) is not None:
            require_within(np.array([signal]), fits.model.bounds, fits.model.interest)
        elif observed is None:
            raise ValueError("The model predicts no size for the signal, and there are no data. Give signal=.")
        # Without data, there is nothing to fit the background to.
        truth = None if signal is None else fits.given(signal) if observed is not None else replace(fits.null, t=signal)
        signals = [fits.best.t, *([] if signal is None else [signal])]
        if toys is None:
            z, expected, error = math.sqrt(fits.q_zero()), None if truth is None else fits.expected_z(truth), 0.0
            doubts = fits.few_events(fits.best.t if z > 0.01 else signal or 0.0)
        else:
            drawn = Toys(fits, signals, number_of_toys(toys), seed, progress)
            (z, expected, error), doubts = drawn.significances(truth), drawn.findings
    return Significance(
        None if observed is None else z,
        expected,
        signal,
        parameter=fits.model.interest,
        toys=toys,
        error=error,
        findings=_findings(model, fits, doubts),
    )


def frequentist_results(
    model: Model, observed: Any, level: float, parameter: str, toys: int | None, seed: int
) -> dict[str, CLs | CLsLimit | Significance]:
    """The limit; CLs at the predicted signal, if there is one; and the significance, unless nothing is known of it."""
    options: dict[str, Any] = {"parameter": parameter, "toys": toys, "seed": seed}
    core, counts = core_and_counts(with_fixed_bins(model, None), observed, parameter)
    results: dict[str, CLs | CLsLimit | Significance] = {"cls_limit": cls_limit(model, observed, level, **options)}
    if (predicted := predicted_signal(model, core, float(counts.sum()))) is not None:
        results["cls"] = cls(model, observed, predicted, **options)
    if predicted is not None or observed is not None:
        results["significance"] = significance(model, observed, **options)
    return results
