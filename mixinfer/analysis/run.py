"""Running the analysis that settings describe."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mixinfer.analysis.chain import analyze
from mixinfer.analysis.priors import efficiency_from, nuisance_prior_from, signal_prior_from
from mixinfer.analysis.result import Analysis
from mixinfer.analysis.settings import Settings
from mixinfer.analysis.sources import Reader, as_scores
from mixinfer.models.mixture import SIGNAL, named_backgrounds
from mixinfer.results.findings import Finding, reported


def run_settings(settings: Settings, say: Callable[[str], Any]) -> Analysis:
    """Read the events and analyse them. `say` is told what had to be assumed."""
    model, priors = settings.model, settings.priors
    options: dict[str, Any] = {
        "model": model.kind,
        "cut": model.cut,
        "thresholds": model.thresholds,
        "exact_templates": model.exact_templates,
        "parameter": model.parameter,
        "method": model.method,
        "tolerance": model.tolerance,
        "b": nuisance_prior_from(priors.b),
        "efficiency": efficiency_from(priors.efficiency),
        "prior": priors.signal and signal_prior_from(priors.signal),
        "level": settings.result.level,
        "flux": settings.result.flux,
        "flux_name": settings.result.flux_name,
        "flux_unit": settings.result.flux_unit,
        "statistical_only": settings.result.statistical_only,
        "experiments": settings.result.experiments,
        "seed": settings.seed,
    }
    features = [settings.features] if isinstance(settings.features, str) else settings.features
    if chosen := settings.classifier:
        from mixinfer.analysis.training import named_classifier

        options["classifier"] = named_classifier(chosen.name, chosen.settings)
        options |= {"folds": chosen.folds, "holdout": chosen.holdout, "observable": chosen.observable}
    sources = {SIGNAL: settings.signal} | named_backgrounds(settings.backgrounds)
    reader = Reader(features, settings.score, settings.selection, settings.id, say)
    events = {role: reader.events(role, source) for role, source in sources.items()}
    samples = {role: each if features else as_scores(each, role) for role, each in events.items()}
    observed = settings.observed and reader.observed(settings.observed)
    analysis = analyze(samples.pop(SIGNAL), samples, observed, features=features, **options)
    before = {role: each.before_selection() for role, each in events.items()}
    return replace(analysis, before_selection=before).doubted(_if_selected_differently(settings))


def _if_selected_differently(settings: Settings) -> tuple[Finding, ...]:
    """The simulation may well have a condition of its own, such as a half kept for testing. So this is no error."""
    shared, *others = {source.selection for source in (settings.signal, *settings.backgrounds.values())}
    if not settings.observed or others or settings.observed.selection == shared:
        return ()
    message = (
        f"The simulation's selection is {shared!r}, but that of the observed events is "
        f"{settings.observed.selection!r}. The result holds only if both keep the same kind of events."
    )
    return reported([Finding("selection", message)])
