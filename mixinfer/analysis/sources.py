"""The events that an analysis's settings name, read from their files."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import asdict

from mixinfer.analysis.events import Events, column, unnamed_weight, weight_like
from mixinfer.analysis.settings import Observed, Simulated, section
from mixinfer.files import column_names, read_columns
from mixinfer.files.table import find_name, match_columns
from mixinfer.samples import PerBin, Sample
from mixinfer.support.validation import Array, listed, one_of, within

SCORE = "score"
_NAME_THE_WEIGHT = (
    "Name the column (--weight, or weight = in an analysis file), or say that there is none "
    "(--unweighted, or weight = false)."
)


def read_events(
    role: str, source: Simulated, features: Sequence[str] | None, score: str | None, say: Callable[[str], Any]
) -> Events:
    """The `features`, or else the scores under the name `SCORE`. `say` hears of an assumed weight."""
    names = column_names(source.paths[0], source.tree)
    with within(f"The {role} in {source.paths[0]}"):
        weight = unnamed_weight(names, _NAME_THE_WEIGHT) if source.weight is None else source.weight
        if weight is True:
            raise ValueError(f"true is no weight. {_NAME_THE_WEIGHT}")
        given = {name: _variation(name, each) for name, each in source.variations.items()}
        sides = [side for each in given.values() if isinstance(each, tuple) for side in each]
        weights = [find_name(each, names) for each in (weight, *sides) if isinstance(each, str)]
        wanted = list(match_columns(features, names)) if features else []
        wanted = wanted or [_score_column(source.score or score, names, weights)]
    if weight and source.weight is None:
        say(f"The {role} is weighted by its column {weight!r}.")
    table = _read(source, [*wanted, *weights])
    if not len(table[wanted[0]]):
        cause = f"none passes the selection {source.selection!r}" if source.selection else "it is empty"
        raise ValueError(f"The {role} in {source.paths[0]} has no events: {cause}.")
    if not features:
        table[SCORE] = table.pop(wanted[0])

    def varied(name: str, side: Any) -> Any:
        if not isinstance(side, dict):
            return side
        inherited: dict[str, Any] = asdict(source) | {
            "weight": weight or False,
            "total": None,
            "variations": {},
        }
        own = section(inherited | side, Simulated, f"the variation {name!r}")
        if own.variations:
            raise ValueError(f"The variation {name!r} cannot have variations of its own.")
        return read_events(f"{role}'s variation {name!r}", own, features, score, say)

    variations = {
        name: tuple(varied(name, side) for side in each) if isinstance(each, tuple) else each
        for name, each in given.items()
    }
    return Events(table, weight or False, total=source.total, variations=variations)


def read_sample(role: str, source: Simulated, score: str | None, say: Callable[[str], Any]) -> Sample:
    """Simulated scores."""
    events = read_events(role, source, None, score, say)
    with within(f"The {role} in {source.paths[0]}"):
        return events.sample(lambda table, _: (slice(None), column(table, SCORE, allow_infinite=True)))


def read_observed(source: Observed, features: Sequence[str] | None, score: str | None) -> Any:
    """A table of the `features`, or else the scores. Each row is one event, so weights are refused."""
    names = column_names(source.paths[0], source.tree)
    with within(f"The observed events in {source.paths[0]}"):
        if source.weight:
            raise ValueError("Each counts once, so they take no weight.")
        wanted = list(match_columns(features, names)) if features else []
        wanted = wanted or [_score_column(source.score or score, names, [])]
        weights = [name for name in weight_like(names) if source.weight is None and name not in wanted]
    table = _read(source, [*wanted, *weights])
    for name in weights:
        if (table[name] != 1).any():
            raise ValueError(
                f"{source.paths[0]} has weights other than 1 in {name!r}, but observed events count once. If "
                "they are real events, have the column ignored (--unweighted, or weight = false)."
            )
    return table if features else table[wanted[0]]


def _read(source: Observed, columns: Sequence[str]) -> dict[str, Array]:
    return read_columns(source.paths, columns, tree=source.tree, selection=source.selection, decimal=source.decimal)


def _score_column(score: str | None, names: Sequence[str], weights: Sequence[str]) -> str:
    """The column that was named, or the only one that is no weight, or the one called "score"."""
    others = [name for name in names if name not in weights and not weight_like([name])]
    if score is None and len(others) == 1:
        return others[0]
    if score is None and SCORE not in map(str.casefold, others):
        raise ValueError(
            f"Its columns are {listed(names)}. Name the one "
            "with the classifier's scores (--score), or the features to train a classifier on (--features)."
        )
    name = find_name(score or SCORE, names)
    if name in weights:
        raise ValueError(f"{name!r} cannot be both the score and a weight.")
    return name


def _variation(name: str, given: Any) -> Any:
    """A number, a `PerBin`, or a pair of factors, of weight columns or of tables that name other events."""
    if _is_number(given):
        return given
    if isinstance(given, Mapping):
        keys = {one_of(key, ("down", "up", "per_bin"), f"key in the variation {name!r}:") for key in given}
        if keys == {"per_bin"}:
            return PerBin(given["per_bin"])
        if keys == {"down", "up"}:
            pair = given["down"], given["up"]
            if all(map(_is_number, pair)) or all(isinstance(side, str | dict) for side in pair):
                return pair
    raise ValueError(
        f"The variation {name!r} must be a relative uncertainty (0.02), {{ per_bin = 0.05 }}, or "
        "{ down = ..., up = ... } with two factors, two weight columns or two tables that name other events."
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
