"""What an analysis was given, and what can be refused before any training."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from mixinfer.analysis.events import Events
from mixinfer.analysis.models import build_model, expected_background, is_free
from mixinfer.analysis.tables import names_of
from mixinfer.models.mixture import SIGNAL
from mixinfer.samples import Sample, required_total


def is_table(given: Any) -> bool:
    """Whether this is one sample's features. A dictionary of samples is not."""
    if isinstance(given, Mapping):
        return bool(given) and not any(isinstance(each, Sample) or is_table(each) for each in given.values())
    return isinstance(given, Events) or names_of(given) is not None or np.ndim(given) == 2


def all_tables(given: Mapping[str, Any], wants_training: bool) -> bool:
    tables = [not isinstance(each, Sample) and is_table(each) for each in given.values()]
    if any(tables) != all(tables):
        raise ValueError("Give features for all the samples, or scores for all; these are a mixture.")
    if wants_training and not any(tables):
        raise ValueError(
            "These samples are scores already. Training and selections need tables of features, or mi.Events."
        )
    return all(tables)


def check_request(
    samples: Mapping[str, Sample], b: Any, efficiency: Any, parameter: str | None, flux: Any, blind: bool
) -> None:
    check_totals(samples, b, flux, blind)
    signal, *_ = samples.values()
    backgrounds = {name: each for name, each in samples.items() if name != SIGNAL}
    options = {"b": b, "efficiency": efficiency, "exact_templates": True}
    build_model("bins", signal, backgrounds, cut=None, thresholds=[], **options).rate_model(parameter, 1.0)


def check_totals(samples: Mapping[str, Sample], b: Any, flux: float | None, blind: bool) -> None:
    if flux is not None:
        required_total(samples[SIGNAL].total, SIGNAL, "A flux limit")
        if is_free(b):
            raise ValueError(
                "A Feldman-Cousins flux limit needs the size of the background, but b leaves it free. Give b an "
                "uncertainty instead, or leave out the flux and take the limit on mu from the curve."
            )
    backgrounds = {name: each for name, each in samples.items() if name != SIGNAL}
    if (blind or flux is not None) and expected_background(backgrounds, b) is None:
        purpose = "Without observed events, the analysis" if blind else "A flux limit"
        raise ValueError(
            f"{purpose} needs the expected number of background events. Give that sample weights or a total "
            "(--background-total), or give b (--b)."
        )
