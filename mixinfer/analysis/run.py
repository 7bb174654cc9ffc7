"""Running the analysis that settings describe."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mixinfer.analysis import slips
from mixinfer.analysis.assembly import Assembly
from mixinfer.analysis.chain import analyze
from mixinfer.analysis.points import OnDemand
from mixinfer.analysis.priors import efficiency_from, nuisance_prior_from, signal_prior_from
from mixinfer.analysis.result import Analysis
from mixinfer.analysis.search import SignalSearch
from mixinfer.analysis.settings import AnalysisSettings
from mixinfer.analysis.sources import as_scores
from mixinfer.analysis.whole import Whole
from mixinfer.models.base import Model
from mixinfer.models.mixture import SIGNAL
from mixinfer.results.scan import Scan
from mixinfer.results.scan_keys import as_key


def run_settings(settings: AnalysisSettings, say: Callable[[str], Any]) -> Analysis | Whole | Scan:
    """Read the events and analyse them. `say` is told what had to be assumed."""
    if settings.is_scan:
        from mixinfer.studies.scanning import scan

        return scan(**scan_arguments(settings, say))
    assembly, result, prior = Assembly(settings, say), settings.result, settings.priors.signal
    options: dict[str, Any] = {name: getattr(settings.model, name) for name in ("parameter", "method", "tolerance")}
    options |= {name: getattr(result, name) for name in ("flux", "flux_name", "flux_unit", "experiments")}
    options |= {"prior": prior and signal_prior_from(prior), "seed": settings.seed}
    options["level"] = settings.level
    if settings.is_simple:
        return _one_channel(assembly, options)
    model, observed = assembly.model(), assembly.observed
    variables = {name: each.label or ", ".join(each.variables) for name, each in settings.channels.items()}
    options |= {"groups": result.groups, "variables": variables}
    notes, findings = slips.about_factors(settings, model, observed)
    model.notes += notes
    options["findings"] = assembly.findings + slips.doubts(settings) + findings
    return Whole(assembly, SignalSearch(model, observed, **options))


def scan_arguments(settings: AnalysisSettings, say: Callable[[str], Any]) -> dict[str, Any]:
    """Those of :func:`mixinfer.scan`, by name."""
    assembly, result = Assembly(settings, say), settings.result
    models, doubts = assembly.points(), assembly.findings + slips.doubts(settings)

    if blind := any(each.blind for each in settings.channels.values()):
        say("A scan with a blind channel reads no data, and so expects the nominal background.")
    elif any(each.factor for each in settings.backgrounds.values()):
        with suppress(ValueError):  # a point that fails says why itself
            doubts += slips.about_factors(settings, assembly.model(), assembly.observed)[1]

    def doubted(key: Any) -> Model:
        model = models[key]
        model.findings += doubts
        return model

    sizes = {as_key(each.point): each.flux for each in settings.signals.values() if each.flux is not None}
    arguments = {name: getattr(settings.model, name) for name in ("parameter", "method", "tolerance")}
    arguments |= {"models": OnDemand(list(models), doubted), "observed": None if blind else assembly.observed}
    arguments |= {"cls": result.cls, "toys": result.toys, "labels": result.axes, "seed": settings.seed}
    return arguments | {"cross_sections": sizes or None, "unit": result.flux_unit or ""}


def _one_channel(assembly: Assembly, options: dict[str, Any]) -> Analysis:
    """With the best cut, and the three ways to use scores."""
    settings, events = assembly.settings, assembly.events
    model, features = settings.model, settings.feature_names
    options |= {
        "model": model.kind,
        "cut": model.cut,
        "thresholds": model.thresholds,
        "exact_templates": model.exact_templates,
        "b": nuisance_prior_from(settings.priors.b),
        "efficiency": efficiency_from(settings.priors.efficiency),
        "statistical_only": settings.result.statistical_only,
    }
    if chosen := settings.classifier:
        from mixinfer.analysis.training import named_classifier

        options["classifier"] = named_classifier(chosen.name, chosen.settings)
        options |= {"folds": chosen.folds, "holdout": chosen.holdout, "observable": chosen.observable}
    samples = {role: each if features else as_scores(each, role) for role, each in events.items()}
    observed = settings.observed and assembly.reader.observed(settings.observed)
    analysis = analyze(samples.pop(SIGNAL), samples, observed, features=features, **options)
    before = {role: each.before_selection() for role, each in events.items()}
    more = {**analysis._for_the_report, "groups": settings.result.groups}
    return replace(analysis, before_selection=before, _for_the_report=more).doubted(slips.doubts(settings))
