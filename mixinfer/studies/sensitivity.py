"""How a result moves with the priors."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mixinfer.inference.routes import Job
from mixinfer.likelihood import Likelihood, Parameter
from mixinfer.models.base import Model
from mixinfer.models.checking import check
from mixinfer.priors import (
    Beta,
    Flat,
    Free,
    Gamma,
    Jeffreys,
    LogNormal,
    Normal,
    Prior,
    PriorLike,
    Relative,
    TruncatedNormal,
    Uniform,
    as_prior,
)
from mixinfer.priors.families import FreeFactor
from mixinfer.results.curve import Curve
from mixinfer.results.posterior import ImproperPosterior, signal_prior
from mixinfer.results.record import Record
from mixinfer.support.progress import progress_bar
from mixinfer.support.validation import Array, listed, one_of, probability

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MOST_VARIED, MOST_IMPORTANT = 20, 10  # parameters; each costs five curves
LARGE_ERROR = 0.25  # in log L, for the varied curves of a large model; it moves a limit by under 1%


@dataclass(frozen=True, eq=False, repr=False)
class PriorSensitivity:
    """The result under each prior. The first row of `table` is the model as it stands; `curves` go by row.

    The columns are the parameter that is `varied`, its `prior`, the `peak`, the `log_ratio_peak_to_zero` of the peak
    over no signal, the credible `upper_limit` (NaN if the posterior is improper), and its relative `change`.
    `not_varied` names the nuisance parameters that have no row.
    """

    table: pd.DataFrame
    curves: tuple[Curve, ...]
    level: float
    not_varied: tuple[str, ...] = ()

    def __repr__(self) -> str:
        formats = dict.fromkeys(["peak", "log_ratio_peak_to_zero", "upper_limit"], "{:.4g}".format)
        lines = [self.table.to_string(index=False, na_rep="none", formatters=formats | {"change": "{:+.1%}".format})]
        if self.table["upper_limit"].isna().any():
            lines.append("There is no limit where the efficiency's prior has density at 0 and the signal's is flat.")
        return "\n".join(lines + [f"Not varied: {listed(self.not_varied, 8)}"] * bool(self.not_varied))

    def plot(self, ax: Axes | None = None) -> Axes:
        """The upper limit under each prior.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.studies import plot_prior_sensitivity

        return plot_prior_sensitivity(self, ax)


def prior_sensitivity(
    model: Model,
    observed: Any,
    priors: Mapping[str, Sequence[PriorLike]] | None = None,
    *,
    parameter: str | None = None,
    level: float = 0.9,
    seed: int = 0,
    progress: bool = True,
) -> PriorSensitivity:
    """Compute the result again with one prior changed at a time.

    Parameters
    ----------
    model
        Any model.
    observed
        The data, as for :meth:`Model.marginal_likelihood`.
    priors
        Other priors to try, by parameter: ``{"b": [...], "efficiency": [...], "s": [...]}``.
        A number holds a nuisance parameter at that value. By default b, the efficiency and each variation are
        taken as known, given half and twice their sd, and moved by one sd each way; and the signal gets
        Jeffreys' prior beside the flat one. Of over 20 such parameters, the ten of greatest impact are varied.
    parameter
        The signal as ``"f"``, ``"s"`` or ``"mu"``; by default the model's own choice.
    level
        The level of the credible limit, between 0 and 1.
    seed
        Fixes the random draws, so that the same call gives the same result.
    progress
        Whether long work shows a progress bar.

    Returns
    -------
    PriorSensitivity
        Its `table` has a row for each prior. In a large model each curve is reweighted from the first one's draws
        where that is accurate, and its error is stated down to 8 below the peak.
    """
    probability(level)
    core, counts = model.prepare(observed, parameter)
    scalars = {each.name: each for each in core.parameters if each.labels is None}
    curves = _Curves(model, core, counts, seed)
    baseline = curves.baseline
    if priors is None:
        names = list(scalars)
        if len(names) > MOST_VARIED:
            ranked = check(model, observed, parameter, seed, curve=baseline, level=level, progress=progress).nuisances
            names = [name for name in ranked if name in scalars][:MOST_IMPORTANT]
        priors = {**{name: _alternatives(scalars[name].prior) for name in names}, core.interest: [Jeffreys()]}
    trials = [
        (name, given)
        for name, each in priors.items()
        for given in (each if isinstance(each, Sequence | np.ndarray) else [each])
    ]
    cases: list[tuple[str, str, Curve, PriorLike]] = [("nothing", "as given", baseline, None)]
    for name, given in progress_bar(trials, description="Priors", show=progress):
        if name == core.interest:
            cases.append((name, str(signal_prior(given, core.bounds)), baseline, given))
            continue
        varied, prior = _resolve(name, given, scalars, core.interest)
        label = str(prior) if isinstance(prior, Prior) else f"known, {prior:.6g}"
        cases.append((varied.name, label, curves.with_prior(varied, prior), None))
    rows = [
        (name, label, curve.peak, float(curve.log_ratio(curve.peak)), _limit(curve, prior, level))
        for name, label, curve, prior in cases
    ]
    table = pd.DataFrame(rows, columns=["varied", "prior", "peak", "log_ratio_peak_to_zero", "upper_limit"])
    table["change"] = table["upper_limit"] / table["upper_limit"][0] - 1
    not_varied = tuple(each.name for each in core.parameters if each.name not in set(table["varied"]))
    return PriorSensitivity(table, tuple(curve for _, _, curve, _ in cases), level, not_varied)


class _Curves:
    """One model's curves under changed priors."""

    def __init__(self, model: Model, core: Likelihood, counts: Array, seed: int) -> None:
        self.model, self.core, self.counts, self.seed = model, core, counts, seed
        self.baseline, self._ladder = Job(core, counts, seed=seed).curve_and_ladder(self._record(core))

    def _record(self, core: Likelihood) -> Record:
        return self.model.record(core, float(self.counts.sum()))

    @cached_property
    def _reweighter(self) -> Any:
        # A ladder whose efficiency was integrated out last, or whose factors were cut, is of another model.
        if self._ladder is None or self._ladder.model is not self.core:
            return None
        from mixinfer.inference.sampler.reweighting import Reweighter

        return Reweighter(self._ladder, self.baseline.table)

    def with_prior(self, varied: Parameter, prior: Prior | float) -> Curve:
        core = _with_prior(self.core, varied, prior)
        job = Job(core, self.counts, LARGE_ERROR if core.large else None, self.seed)
        if core.large and self._reweighter and core.tail_power == self.core.tail_power:
            new = replace(varied, prior=prior).bounded_prior if isinstance(prior, Prior) else prior
            table = self._reweighter.table_for(varied, new)
            if table is not None and table.error(table.depth)[0] <= LARGE_ERROR:
                record = replace(self._record(core), method="sampler", findings=self.baseline.findings)
                return Curve(table, record, partial(job.tabulate, "sampler"))
        return job.curve_and_ladder(self._record(core), like=self._ladder)[0]


def _limit(curve: Curve, prior: PriorLike, level: float) -> float:
    try:
        return curve.upper_limit(level, prior)
    except ImproperPosterior:
        return math.nan


def _resolve(
    name: str, given: PriorLike, scalars: Mapping[str, Parameter], interest: str
) -> tuple[Parameter, Prior | float]:
    """The parameter that `name` means, and the prior in its units."""
    relative, factor = isinstance(given, Relative | Free), f"{name}_factor"
    if factor in scalars:
        if not relative:
            raise ValueError(
                f"In this model {name} is a factor on the simulated yield. Give mi.Relative(sd), "
                f"mi.Free(), or priors on the factor itself as {factor!r}."
            )
        name = factor
    if name in ("b", "efficiency") and name not in scalars:
        raise ValueError(
            f"The model has no uncertain parameter named {name!r}; it has {list(scalars)}. Give {name} a "
            "prior in the model, and a number here to see the result when it is known."
        )
    varied = scalars[one_of(name, [*scalars, interest], "parameter")]
    if relative and not math.isclose(varied.prior.mean, 1):
        raise ValueError(f"The model gives {name} itself, not a factor on it; use a prior such as mi.Gamma.")
    lowest = 0.0 if varied.prior.lower >= 0 else -math.inf
    return varied, as_prior(given.factor if relative else given, f"The prior on {name}", lowest=lowest)


def _with_prior(core: Likelihood, varied: Parameter, prior: Prior | float) -> Likelihood:
    if not isinstance(prior, Prior):
        return core.fixing({varied.name: prior})
    if varied is core.efficiency and not prior.proper:
        raise ValueError(f"{varied.name} needs a proper prior: the data only see its product with the signal.")
    return core.with_parameters([replace(varied, prior=prior, description="")])


def _alternatives(prior: Prior) -> list[Prior | float]:
    if not prior.proper:
        return [each for each in (Jeffreys(typical=prior.mean), Flat(typical=prior.mean)) if str(each) != str(prior)]
    if isinstance(prior, FreeFactor):  # a workspace's normfactor, whose only choice was its bounds
        return [Uniform(prior.lower, prior.lower + share * (prior.upper - prior.lower)) for share in (0.5, 2)]
    mean, sd = (prior.mu, prior.sigma) if isinstance(prior, TruncatedNormal) else (prior.mean, prior.sd)
    others: list[Prior | float] = [float(prior.mean)]
    for moments in ((mean, sd / 2), (mean, 2 * sd), (mean - sd, sd), (mean + sd, sd)):
        with suppress(ValueError):  # not every family reaches every mean and sd
            others.append(_like(prior, *moments))
    return others


def _like(prior: Prior, mean: float, sd: float) -> Prior:
    """Another member of the same family; a gamma or a normal stands in for the others."""
    if isinstance(prior, TruncatedNormal):
        return replace(prior, mu=mean, sigma=sd)
    if isinstance(prior, Uniform):
        return Uniform(max(mean - math.sqrt(3) * sd, 0.0 if prior.lower >= 0 else -math.inf), mean + math.sqrt(3) * sd)
    if prior.lower < 0:
        return Normal(mean, sd)
    return type(prior)(mean, sd) if isinstance(prior, Beta | LogNormal) else Gamma(mean, sd)
