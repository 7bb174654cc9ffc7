"""Signs that an analysis file does not say what its author meant."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mixinfer.analysis.settings import AnalysisSettings, VariationSettings
from mixinfer.files.events import find_files, read_columns
from mixinfer.models.base import Model
from mixinfer.reporting.listing import Measured
from mixinfer.results.findings import Finding, reported
from mixinfer.results.fit import Fit
from mixinfer.support.validation import listed, quietly

FAR_OFF, MOST_OFF = 2.0, 10.0  # a simulation can miss a rate by a few times; a slip from fb to pb, by a thousand
CLEAR = 4.5  # a fall in log L, as at three standard errors


def doubts(settings: AnalysisSettings) -> tuple[Finding, ...]:
    return _if_selected_differently(settings) + _if_unclaimed(settings) + reported(_about_variations(settings))


def refuse_shared_files(settings: AnalysisSettings) -> None:
    """Samples may be the same files read in two ways. To share only some is the work of a loose pattern."""
    owners: dict[tuple[Any, ...], tuple[str, list[Path]]] = {}
    for role, source in (settings.backgrounds | settings.samples).items():
        files = sorted(path.resolve() for path in find_files(source.paths))
        for path in files:
            place = (path, source.tree, source.condition, source.histogram, source.weight, source.score)
            other, theirs = owners.get(place, (role, files))
            if theirs != files:
                raise ValueError(
                    f"{path.name} is among the files of both {other} and {role}, so its events would count twice. "
                    "Make their patterns exclude each other."
                )
            if role in settings.backgrounds:
                owners[place] = role, files


def about_factors(
    settings: AnalysisSettings, model: Model, observed: Any
) -> tuple[tuple[str, ...], tuple[Finding, ...]]:
    """A note with the fitted free factors, and a finding for each that makes up for weights in the wrong units."""
    factors = {each.factor for each in settings.backgrounds.values() if each.factor}
    if not factors or observed is None:
        return (), ()
    seen = {name: each for name, each in observed.items() if each is not None} if settings.is_joint else observed
    blind = settings.is_joint and len(seen) < len(observed)
    how: dict[str, Any] = {"channels": list(seen), "parameter": "mu"} if blind else {}

    def fit_with(fixed: dict[str, float]) -> Fit:
        with quietly():  # the result itself has these findings
            return model.fit(seen, fixed=fixed | ({"mu": 0} if blind else {}), **how)

    def is_beyond(name: str, times: float) -> bool:
        """By the likelihood ratio, since the error of a factor that few events measure is lopsided, or even 0."""
        nearest = min(max(fit.values[name], 1 / times), times)
        return nearest != fit.values[name] and fit.log_likelihood - fit_with({name: nearest}).log_likelihood > CLEAR

    fit = fit_with({})
    fitted = {
        name: Measured(fit.values[name], fit.errors[name] if fit.values[name] > 0 else math.nan)
        for name in sorted(factors & fit.values.keys())
    }
    found = []
    for name, each in fitted.items():
        if is_beyond(name, FAR_OFF):
            message = (
                f"The free factor {name} fits to {each}, so its simulation is far off, and the signal's may be too. "
                "Check the data's files, and the units of the cross-sections and the luminosity. If that sample is "
                "only a shape, give it a rough total."
            )
            found.append(Finding("factor", message, serious=is_beyond(name, MOST_OFF)))
    values = ", ".join(f"{name} = {each}" for name, each in fitted.items())
    return (f"Free factors at the best fit: {values}.",) * bool(fitted and fit.valid), reported(found)


def _about_variations(settings: AnalysisSettings) -> Iterator[Finding]:
    spellings: dict[str, set[str]] = {}
    alike = set()
    for name, each in (pair for source in settings.samples.values() for pair in source.variations.items()):
        spellings.setdefault(name.casefold(), set()).add(name)
        if isinstance(each, VariationSettings) and each.up is not None and each.up == each.down:
            alike.add(name)
    for names in (sorted(names) for names in spellings.values() if len(names) > 1):
        yield Finding(
            "variation", f"The variations {listed(names)} are independent. If they are one, spell them alike."
        )
    if alike:
        yield Finding(
            "variation", f"Up and down are the same in {listed(sorted(alike))}. To mirror one, give it alone."
        )


def _if_unclaimed(settings: AnalysisSettings) -> tuple[Finding, ...]:
    """A process that no sample names may be left out on purpose, or be a background that was forgotten."""
    claimed: dict[tuple[Any, ...], set[Any]] = {}
    for each in (each for each in settings.samples.values() if each.label_column):
        place = (tuple(each.paths), each.label_column, each.tree, each.decimal, each.format)
        claimed.setdefault(place, set()).update(each.labels)
    found = []
    for (paths, name, tree, decimal, kind), labels in claimed.items():
        values = read_columns(paths, name, tree=tree, decimal=decimal, format=kind)[name]
        if others := [each for each in np.unique(values).tolist() if each not in labels]:
            message = f"No sample takes the simulated events whose {name} is {listed(others, 8)}, so they are left out."
            found.append(Finding("label", message))
    return reported(found)


def _if_selected_differently(settings: AnalysisSettings) -> tuple[Finding, ...]:
    """The simulation may well have a condition of its own, such as a half kept for testing. So this is no error."""
    shared, *others = {source.selection for source in settings.samples.values()}
    if not settings.observed or others or settings.observed.selection == shared:
        return ()
    message = (
        f"The simulation's selection is {shared!r}, but that of the observed events is "
        f"{settings.observed.selection!r}. The result holds only if both keep the same kind of events."
    )
    return reported([Finding("selection", message)])
