"""Running the analysis that settings describe."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from mixinfer.analysis.chain import analyze
from mixinfer.analysis.priors import efficiency_from, nuisance_prior_from, signal_prior_from
from mixinfer.analysis.result import Analysis
from mixinfer.analysis.settings import Settings
from mixinfer.analysis.sources import read_events, read_observed, read_sample
from mixinfer.models.mixture import SIGNAL, named_backgrounds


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
        "experiments": settings.result.experiments,
        "seed": settings.seed,
    }
    features = [settings.features] if isinstance(settings.features, str) else settings.features
    if chosen := settings.classifier:
        from mixinfer.analysis.training import named_classifier

        options["classifier"] = named_classifier(chosen.name, chosen.settings)
        options |= {"folds": chosen.folds, "holdout": chosen.holdout, "observable": chosen.observable}
    sources = {SIGNAL: settings.signal} | named_backgrounds(settings.backgrounds)
    common, *others = {source.selection for source in sources.values()}
    if settings.observed and not others and settings.observed.selection != common:
        warnings.warn(
            f"The simulation's selection is {common!r}, but that of the observed events is "
            f"{settings.observed.selection!r}. The result holds only if both keep the same kind of events.",
            stacklevel=2,
        )
    samples = {
        role: read_events(role, source, features, None, say)
        if features
        else read_sample(role, source, settings.score, say)
        for role, source in sources.items()
    }
    observed = settings.observed and read_observed(settings.observed, features, settings.score)
    return analyze(samples.pop(SIGNAL), samples, observed, features=features, **options)
