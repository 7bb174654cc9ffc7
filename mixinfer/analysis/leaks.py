"""Features that real events do not have. Held-out simulation cannot reveal them, so they are refused."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mixinfer.analysis.events import Events, weight_like
from mixinfer.analysis.tables import column, column_list, is_numbered
from mixinfer.files.table import match_columns
from mixinfer.support.validation import within

_NAMES = {
    "a label": r"(class_?)?label|target|class|(is_?)?(signal|sig|background|bkg|data)|process|sample",
    "an event's number": r"(sub)?(event|evt|run|entry|row)_?(id|idx|index|n(um(ber)?|[or]))?|id|lumi(nosity)?_?block",
    "a table's index": r"index|idx|unnamed: \d+(\.\d+)?|level_\d+|__\w*index\w*__|rdfentry_",
    "the simulation's truth": r"(.*[_.])?(true|truth|mc|gen)([_.].*)?|(?-i:(MC|Gen|True)[A-Z].*)",
}
FEWEST_FOR_A_COUNTER = 1000  # rows; among few, a measured whole number could differ in each by chance


def suspicion(name: str) -> str | None:
    """What a column seems to be, by its name, if not an observable."""
    if weight_like([name]):
        return "a weight"
    return next((what for what, form in _NAMES.items() if re.fullmatch(form, name, re.IGNORECASE)), None)


def choose_features(
    features: str | Sequence[str] | None, samples: Mapping[str, Events], observable: Collection[str]
) -> tuple[str, ...]:
    """The columns that `features` names, unless one leaks. Those in `observable` are spared from guesses."""
    first = next(iter(samples.values()))
    available = list(first.table)
    if features is None and not all(map(is_numbered, available)):
        raise ValueError(
            "Name the features to train on, as in features=['energy', 'reco_*']. Taking every column would "
            "let in weights, labels and event numbers, which make a classifier look perfect."
        )
    wanted = available if features is None else [features] if isinstance(features, str) else features
    if not len(wanted):
        raise ValueError("Name at least one feature.")
    names = tuple(dict.fromkeys(match_columns(wanted, available).values()))
    spared = {name.casefold() for name in observable}
    weights = {name.casefold() for events in samples.values() for name in events.weight_columns()}
    ids = {name.casefold() for events in samples.values() for name in column_list(events.groups) or ()}
    for name in names:
        if name.casefold() in weights:
            raise _refusal(name, "is a weight")
        if name.casefold() in ids:
            raise _refusal(name, "is the events' id")
        guess = None if name.casefold() in spared else suspicion(name)
        if name == "column0" and name not in spared and not all(map(is_numbered, available)):
            guess = "a table's index, which pandas writes without a name"
        if not guess:
            guess = _judge_values(name, samples, name.casefold() in spared)
        if guess:
            remedy = f" If it is measured in real events, list it as observable (--observable {name})."
            raise _refusal(name, f"looks like {guess}", remedy)
    return names


def _judge_values(name: str, samples: Mapping[str, Events], spared: bool) -> str | None:
    """Refuses what is certain, and returns what is only likely."""
    ranges, counter = [], True
    for role, events in samples.items():
        with within(f"In the {role}"):
            values = column(events.table, name)
        weights = events.weights()
        ranges.append((values.min(), values.max()))
        if np.ptp(weights) and np.ptp(values):
            scale = (values @ weights) / (weights @ weights)
            if np.allclose(values, scale * weights, rtol=1e-4, atol=0):
                raise _refusal(name, f"is proportional to the {role}'s weights")
        counter = counter and len(values) >= FEWEST_FOR_A_COUNTER and (values == np.round(values)).all()
        counter = counter and len(np.unique(values)) == len(values)
    constant = min(map(len, samples.values())) > 1 and all(low == high for low, high in ranges)
    if constant and ranges[0] not in ranges[1:]:
        raise _refusal(name, "is a label, with one value in the signal and another in the background")
    return "an event's number, with a different whole number in each row" if counter and not spared else None


def _refusal(name: str, cause: str, remedy: str = "") -> ValueError:
    return ValueError(
        f"The feature {name!r} {cause}. A classifier would learn from it what real events cannot tell, and "
        f"look far better than it is, even on held-out events. Leave it out of the features.{remedy}"
    )
