"""One model with its data, and everything that a report says of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mixinfer.analysis.expectation import EXPECTED_CURVE, Expectation, expectation
from mixinfer.inference import fitting
from mixinfer.inference.checks import before, predictive
from mixinfer.inference.checks.yields import grouping, mixture_around
from mixinfer.inference.doubts import with_bounded_factors
from mixinfer.inference.routes import Job
from mixinfer.likelihood import Likelihood
from mixinfer.models.base import Model, View
from mixinfer.models.checking import check
from mixinfer.models.interest import names_of
from mixinfer.priors import PriorLike
from mixinfer.reporting.contents import Section
from mixinfer.reporting.record import check_folder
from mixinfer.reporting.report import Report
from mixinfer.results import influence
from mixinfer.results.check import Check
from mixinfer.results.cls import USUAL_LEVEL
from mixinfer.results.curve import Curve
from mixinfer.results.draws import Draws
from mixinfer.results.findings import Finding, all_valid
from mixinfer.results.fit import Fit
from mixinfer.results.record import MEANINGS
from mixinfer.results.yields import FittedYields
from mixinfer.studies.hypotheses import frequentist_results
from mixinfer.studies.truth import hold_nuisances
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import Array, one_of, positive, probability

if TYPE_CHECKING:
    from mixinfer.studies.study import Study


def report(
    model: Model,
    observed: Any,
    folder: PathLike | None = None,
    *,
    title: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Report:
    """The result for any model, with the tables and figures that a note needs.

    Parameters
    ----------
    model
        Any model.
    observed
        As for :meth:`Model.marginal_likelihood`. None is blind, and gives the results to expect. In a dictionary of
        channels, those that are None are blind, and the others are control regions, which fix the background.
    folder, title, overwrite
        Where to write the page and its files, if anywhere; the page's title; whether to replace an earlier run.
    parameter, method, tolerance, seed, progress
        As for :meth:`Model.marginal_likelihood`. The report is of the signal; a `parameter` that names another, or a
        pair, adds that curve or surface to it.
    curve
        The marginal likelihood of this model for these data, if you have it already.
    level, prior
        The level of the credible limits, and the prior on the signal; 90% and flat by default.
    groups
        Names or patterns of parameters by group, as in ``{"jets": "JET_*"}``, for the parts of the signal's error.
        By default they are grouped by the first word of their names.
    flux, flux_name, flux_unit
        The flux or cross-section that mu = 1 stands for, with its name and unit. The limits are given in it too.
    cls
        Also give the frequentist CLs limit, CLs at the predicted signal, and the significance. The default level
        is then 95%.
    experiments
        The number of pseudo-experiments behind the expected limit of a small model.

    Returns
    -------
    Report
        Its `tables`, figures, yields, check and fit.

    Examples
    --------
    >>> import mixinfer as mi
    >>> model = mi.HistogramModel([1, 4, 8], [80, 30, 9], b=mi.Relative(0.05))
    >>> mi.report(model, [85, 33, 15]).tables["yields_before"].rows[-1]
    ['Data', 133.0]
    """
    if not isinstance(model, Model):
        raise TypeError(f"A report needs a model, such as mi.BinnedModel, not a {type(model).__name__}.")
    if folder is not None:
        check_folder(folder, overwrite)
    if options.get("cls"):
        options.setdefault("level", USUAL_LEVEL)
    search = SignalSearch(model, observed, given_curve=options.pop("curve", None), **options)
    if search.flux is not None:
        search.curve.record.factor_to("mu")  # refuses a signal of unknown size, for which a flux means nothing
    found = search.report()
    if folder is not None:
        found.save(folder, title=title, overwrite=overwrite)
    return found


@dataclass(frozen=True, eq=False)
class SignalSearch:
    """The options are those of :func:`report`. Each result is computed when it is first needed.

    A `study` of background-only experiments, if there is one already, gives the expected results.
    """

    model: Model
    observed: Any
    _: KW_ONLY
    parameter: str | Sequence[str] | None = None
    level: float = 0.9
    prior: PriorLike = None
    groups: Mapping[str, str | Sequence[str]] | None = None
    flux: float | None = None
    flux_name: str | None = None
    flux_unit: str | None = None
    cls: bool = False
    experiments: int = 400
    method: str = "auto"
    tolerance: float | None = None
    seed: int = 0
    progress: bool = True
    given_curve: Curve | None = None
    study: Study | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()

    def __post_init__(self) -> None:
        probability(self.level)
        if self.flux is not None:
            positive(self.flux, "flux")
        elif self.flux_name or self.flux_unit:
            raise ValueError("A name or unit of the flux needs the flux itself: that which the signal stands for.")
        if self.given_curve is not None and self.blind and self.study is None:
            raise ValueError("A blind report computes its own, expected curve. Leave curve= out.")

    @property
    def blind(self) -> bool:
        """Whether the data of any channel are withheld."""
        return self.observed is None or bool(self._withheld)

    @property
    def _withheld(self) -> list[str]:
        given = self.observed if isinstance(self.observed, Mapping) else {}
        return [name for name, each in given.items() if each is None]

    @property
    def _parameter(self) -> str | None:
        signals = (name for name in self._names if name in MEANINGS)
        return next(signals, self.given_curve.parameter if self.given_curve else None)

    @property
    def _names(self) -> tuple[str, ...]:
        return names_of(self.parameter, getattr(self.model, "poi", None))

    @property
    def _how(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("method", "tolerance", "seed", "progress")}

    @cached_property
    def further(self) -> Any:
        """The surface, or the curve of a parameter other than the signal, if one was named."""
        if self._names in ((), (self._parameter,)):
            return None
        model, data = (_OfCounts(self.model), self._prepared[1]) if self.blind else (self.model, self.observed)
        found = model.marginal_likelihood(data, parameter=self._names, **self._how)  # type: ignore[arg-type]
        return replace(found, record=found.record.noting((EXPECTED_CURVE[bool(self.controls)],) * self.blind))

    @property
    def sections(self) -> tuple[Section, ...]:
        if self.further is None:
            return ()
        title = f"The {'expected ' * self.blind}likelihood of {' and '.join(self._names)}"
        return (Section(title, self.further.summary(self.level), {"further": (f"{title}.", self.further.plot)}),)

    def write_more(self, folder: Path) -> None:
        if self.further is not None:
            self.further.save(folder / ("surface.json" if self._names[1:] else "further.json"))

    @cached_property
    def controls(self) -> list[str]:
        """When blind, the channels that have data."""
        if self.observed is None or not self.blind:
            return []
        names = [each.name for each in self.model.rate_model(self._parameter).channels]
        withheld = [one_of(name, names, "channel") for name in self._withheld]
        return [name for name in names if name not in withheld]

    @cached_property
    def _control_data(self) -> tuple[Likelihood, Array]:
        seen = {name: each for name, each in self.observed.items() if each is not None}
        return self.model._prepare_channels(seen, self._parameter, self.controls)

    @cached_property
    def control_fit(self) -> Fit | None:
        """The control regions' fit, with no signal."""
        if not self.controls:
            return None
        return fitting.fit(*self._control_data, {self._control_data[0].interest: 0.0})

    @cached_property
    def _prepared(self) -> tuple[Likelihood, Array]:
        """The core and the counts. A blind channel's are those that the background leads one to expect."""
        if not self.blind:
            return self.model.prepare(self.observed, self._parameter)
        if self.study is not None:
            return self.study.expected_data()
        if (self._parameter or self.model.default_parameter) == "f":
            raise ValueError("Without data the number of events is unknown, and so is f. Give the model its b.")
        core = self.model.rate_model(self._parameter)
        hold_nuisances(core, 0.0, None, "prior")  # refuses a background of unknown size
        x = before.prior_points(core, np.random.default_rng(0), self.control_fit)[0]
        counts = core.rates(np, 0.0, x)[:, 0]
        if self.controls:
            counts[core.only(self.controls)[1]] = self._control_data[1]
        return core, counts

    @cached_property
    def curve(self) -> Curve:
        curve = self.given_curve
        if curve is None and self.blind:
            record = self.model.record(self._prepared[0], None).noting((EXPECTED_CURVE[bool(self.controls)],))
            curve = Job(*self._prepared, self.tolerance, self.seed, self.progress).curve(record, self.method)
        elif curve is None:
            curve = self.model.marginal_likelihood(self.observed, parameter=self._parameter, **self._how)
        more = (*self.findings, *(self.control_fit.findings if self.control_fit else ()))
        return replace(curve, record=curve.record.finding(more)) if more else curve

    @property
    def labelled_curves(self) -> dict[str, Curve]:
        return {"Expected with no signal" if self.blind else "Likelihood": self.curve}

    @cached_property
    def check(self) -> Check | None:
        if self.blind:
            return None
        how: dict[str, Any] = {name: getattr(self, name) for name in ("level", "prior", "seed", "progress")}
        return check(self.model, self.observed, curve=self.curve, **how)

    @cached_property
    def expectation(self) -> Expectation:
        if self.study is not None:
            return Expectation.of(self.study, self.level, self.prior)
        size = self.experiments if self.curve.method == "direct" else None  # each would need its own Markov chains
        how = (self.level, self.prior, size, self.seed, self.progress)
        core, counts = self._prepared
        return expectation(self.model, core, counts, *how)

    def goodness(self) -> dict[str, Any]:
        """The predictive check of the model, or when blind that of its control regions."""
        if self.check:
            doubts = [asdict(each) for each in self.check.findings]
            return {"p_value": self.check.p_value, "freedom": self.check.freedom, "check_findings": doubts}
        if not self.controls:
            return {}
        (core, counts), rng = self._control_data, np.random.default_rng(self.seed)
        x, starts = before.prior_points(core, rng, self.control_fit)[1], grouping(core)[0]
        draws = Draws(np.zeros(x.shape[1]), x, np.full(x.shape[1], 1 / x.shape[1]), "fit", x.shape[1])
        p_value = predictive.p_value(*predictive.distances(core, counts, starts, draws, 0.0, rng))
        return {"p_value": p_value, "freedom": predictive.freedom(core, len(starts), signal=False)}

    def units(self) -> dict[str, Any]:
        """The flux's value, name and unit, and the flux for each unit of the curve's parameter."""
        known = self.flux is not None and (self.curve.parameter == "mu" or "mu" in self.curve.record.scales)
        scale = self.curve.record.factor_to("mu") * (self.flux or 0) if known else None
        return {"flux": self.flux, "flux_name": self.flux_name, "flux_unit": self.flux_unit, "flux_scale": scale}

    def figures(self, *, expected: bool = False) -> dict[str, Any]:
        """The headline figures. They hold the expected limit when blind, or if it is asked for."""
        result = self.curve.to_dict(self.level, self.prior) | self.goodness() | self.units()
        result |= {"blind": self.blind, "controls": self.controls, "seed": self.seed}
        result["valid"] = all_valid([*self.curve.findings, *(self.check.findings if self.check else ())])
        if self.further is not None:
            result |= {"further": self.further.to_dict(self.level), "valid": result["valid"] and self.further.valid}
        if self.blind or expected:
            result |= self.expectation.figures()
        if self.blind:
            result["notes"] = [note for note in result["notes"] if note not in EXPECTED_CURVE]
            result["upper_limit"] = self.expectation.band and self.expectation.band["median"]
        return result

    def frequentist(self, level: float, toys: int | None = None) -> dict[str, Any]:
        """The CLs limit, CLs and the significance. When blind, they have only their expected values."""
        how = (level, self.curve.parameter, toys, self.seed)
        if not self.controls:
            return frequentist_results(self.model, None if self.blind else self.observed, *how)
        found: dict[str, Any] = frequentist_results(_OfCounts(self.model), self._prepared[1], *how)
        return {
            name: replace(each, **{"z" if name == "significance" else "observed": None}) for name, each in found.items()
        }

    def report(self) -> Report:
        result = self.figures(expected=True)
        for name, each in self.frequentist(self.level).items() if self.cls else ():
            result |= {name: each.to_dict(), "valid": result["valid"] and each.valid}
        core, counts = self._prepared
        core = with_bounded_factors(core, counts)[0]
        best = fitting.fit(core, counts, {})
        usable = best.valid and len(best.names) <= influence.MOST_CORRELATED and best.names[:1] == (core.interest,)
        if usable and not self.blind:
            result |= {"best_fit": {"value": best.values[core.interest], "error": best.errors[core.interest]}}
        scales = self.model.scales(core.interest, float(counts.sum()))
        predicted = scales[core.interest] / scales["mu"] if {"mu", core.interest} <= set(scales) else 0.0
        # A background that is only a shape predicts nothing.
        sized = not core.values.free.any() or any(not name.endswith("signal") for name in self.model.totals())
        return Report(
            result,
            self.curve,
            self.labelled_curves,
            self.prior,
            self._yields(predicted, None) if sized else None,
            self.check.fit if self.check else self._yields(0.0, self.control_fit) if self.controls else None,
            self.check,
            self.control_fit if self.blind else best if best.valid else None,
            influence.split_error(best, self._groups(core, best)) if usable and len(best.names) > 1 else None,
            before.variations(core, predicted or 0.5**core.conditional, float(counts.sum())),
            self.variables,
            self.sections,
            more=self.write_more,
        )

    def _yields(self, signal: float, fit: Fit | None) -> FittedYields:
        core, counts = self._prepared
        yields = mixture_around(core, counts, signal, *before.prior_points(core, np.random.default_rng(self.seed), fit))
        return yields.hiding(set(yields.channels) - set(self.controls)) if self.blind else yields

    def _groups(self, core: Likelihood, fit: Fit) -> dict[str, list[str]]:
        if self.groups:
            return influence.named_groups(self.groups, fit.names[1:])
        free = [row for each in core.parameters if each.prior.is_free for row in each.rows]
        return influence.guessed_groups(fit.names[1:], free)


class _OfCounts(Model):
    """A model whose data are given as the counts in its bins, which need not be whole."""

    def __init__(self, model: Model) -> None:
        self._model, self.findings = model, model.findings

    @property
    def views(self) -> list[View]:
        return self._model.views

    def _build(self, parameter: str, events: float | None, channel: str) -> Likelihood:
        return self._model.rate_model(parameter, events)

    def counts(self, observed: Any) -> Array:
        return observed

    def totals(self) -> dict[str, float]:
        return self._model.totals()

    def scales(self, parameter: str, events: float | None) -> dict[str, float]:
        return self._model.scales(parameter, events)
