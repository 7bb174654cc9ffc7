"""The events that an analysis's settings name, read from their files."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import asdict

from mixinfer.analysis.channels import SCORE
from mixinfer.analysis.events import ID, Events, unnamed_weight, weight_like
from mixinfer.analysis.settings import EventSource, SimulatedSource, VariationSettings, section
from mixinfer.analysis.tables import column, column_list
from mixinfer.files import column_names, read_columns
from mixinfer.files.selection import Expression, expanded, names_in
from mixinfer.files.table import find_name, match_columns
from mixinfer.priors.text import parse_prior
from mixinfer.samples import PerBin, Reweight, Sample, Variation
from mixinfer.support.validation import Array, listed, one_of, within

_NAME_THE_WEIGHT = (
    "Name the column (--weight, or weight = in an analysis file), or say that there is none "
    "(--unweighted, or weight = false)."
)


@dataclass(frozen=True)
class EventReader:
    """What is read alike from all samples.

    Attributes
    ----------
    features, score
        The columns to train on, or else that of the scores.
    selection
        The common condition, which comes after each sample's own and its total.
    id
        The columns that identify an event, for samples that name none.
    say
        Hears of what had to be assumed.
    define
        Constants and formulas by name, to which a sample may add.
    more
        The columns that channels use, which take the place of the score. They may have values missing.
    """

    features: Sequence[str] | None
    score: str | None
    selection: str | None
    id: str | list[str] | None
    say: Callable[[str], Any]
    define: Mapping[str, Any] = field(default_factory=dict)
    more: Sequence[str] | None = None

    def events(self, role: str, source: SimulatedSource) -> Events:
        """The features, or else the scores under the name `SCORE`."""
        events, whole = self._selected_and_whole(role, source)
        with within(f"The {role} in {source.paths[0]}"):
            return events.part_of(whole) if self.selection else events

    def observed(self, source: EventSource, only: str | None = None) -> Any:
        """A table, or else the scores, of the events that meet `only`. Each counts once, so weights are refused."""
        names, selection = self._names(source), _both(self.selection, only)
        with within(f"The observed events in {source.paths[0]}"):
            if source.weight:
                raise ValueError("Each counts once, so they take no weight.")
            wanted = self._wanted(source, names, [])
            stored = _stored_names(source) if source.weight is None else []  # a defined weight is the simulation's
            weights = [name for name in weight_like(stored) if name not in wanted]
        table = self._with_more(source, [*wanted, *weights], selection)
        for name in weights:
            if (table[name] != 1).any():
                raise ValueError(
                    f"{source.paths[0]} has weights other than 1 in {name!r}, but observed events count once. If "
                    "they are real events, have the column ignored (--unweighted, or weight = false)."
                )
        return table[wanted[0]] if self._of_scores else table

    @property
    def _of_scores(self) -> bool:
        return not self.features and self.more is None

    def count(self, source: EventSource) -> int:
        return len(next(iter(self._stored(source, [], self.selection, True).values())))

    def feature_columns(self, source: EventSource) -> list[str]:
        return list(match_columns(self.features, self._names(source)))

    def _names(self, source: EventSource) -> list[str]:
        return list(dict.fromkeys([*_stored_names(source), *self.define, *source.define]))

    def _with_more(self, source: EventSource, columns: Sequence[str], common: str | None) -> dict[str, Array]:
        table = self._read(source, columns, common) if columns else {}
        more = [name for name in self.more or () if name not in table] or ([] if table else _stored_names(source)[:1])
        return table | self._read(source, more, common, allow_nan=True) if more else table

    def _read(
        self, source: EventSource, columns: Sequence[str], common: str | None, allow_nan: bool = False
    ) -> dict[str, Array]:
        """Each entry is a column of the files, a defined name or a formula."""
        stored, define = _stored_names(source), {**self.define, **source.define}
        plain = {name.casefold() for name in stored}
        formulas = {
            text: Expression(expanded(text, define))
            for text in columns
            if text in define or (text.casefold() not in plain and _is_formula(text))
        }
        needed = [text for text in columns if text not in formulas] + [
            x for each in formulas.values() for x in each.names
        ]
        table = self._stored(source, needed, common, allow_nan)
        size = len(next(iter(table.values())))
        return {
            text: np.broadcast_to(formulas[text].values(table), size) if text in formulas else table[text]
            for text in columns
        }

    def _stored(
        self, source: EventSource, names: Sequence[str], common: str | None, allow_nan: bool
    ) -> dict[str, Array]:
        """With no `names`, any column, which tells the number of events."""
        selection, define = _both(source.condition, common), {**self.define, **source.define}
        options: dict[str, Any] = {key: getattr(source, key) for key in ("tree", "decimal", "format")}
        options |= {"selection": selection and expanded(selection, define), "allow_nan": allow_nan}
        return read_columns(source.paths, list(dict.fromkeys(names)) or _stored_names(source)[:1], **options)

    def _wanted(self, source: EventSource, names: Sequence[str], weights: Sequence[str]) -> list[str]:
        if self.features:
            return list(match_columns(self.features, names))
        return [_score_column(source.score or self.score, names, weights)] if self._of_scores else []

    def _reweight(self, name: str, given: VariationSettings, source: SimulatedSource) -> Reweight:
        """In its formula, the variation's name stands for its parameter."""
        with within(f"The variation {name!r}"):
            define = {key: each for key, each in {**self.define, **source.define}.items() if key != name}
            formula = Expression(expanded(str(given.reweight), define))
            if name not in formula.names:
                raise ValueError(f"Its formula must use its own name, {name}, as the parameter.")
            # The formula is written out already, so its names are the files' own.
            columns = self._stored(source, [each for each in formula.names if each != name], self.selection, False)
            return Reweight(partial(_factors, formula, columns, name), parse_prior(str(given.prior)))

    def _selected_and_whole(self, role: str, source: SimulatedSource) -> tuple[Events, Events]:
        """The events that pass both selections, and the weights of all that pass the sample's own."""
        names = self._names(source)
        with within(f"The {role} in {source.paths[0]}"):
            weight = unnamed_weight(names, _NAME_THE_WEIGHT) if source.weight is None else source.weight
            if weight is True:
                raise ValueError(f"true is no weight. {_NAME_THE_WEIGHT}")
            given = {
                name: parsed_variation(each) for name, each in source.variations.items() if name not in source.reweights
            }
            sides = [side for each in given.values() if isinstance(each, tuple) for side in each]
            weights = [_spelt(each, names) for each in (weight, *sides) if isinstance(each, str)]
            wanted, groups = self._wanted(source, names, weights), (source.id or self.id) if self.features else None
        if weight and source.weight is None:
            self.say(f"The {role} is weighted by its column {weight!r}.")
        table = self._with_more(source, [*wanted, *weights, *(column_list(groups) or ())], self.selection)
        if self.features and groups is None and ID in map(str.casefold, names):
            with suppress(ValueError):  # nobody asked for it, and it may be a list of particles' kinds
                table |= self._read(source, [find_name(ID, names)], self.selection)
        if not len(next(iter(table.values()))):
            selection = _both(source.condition, self.selection)
            cause = f"none passes the selection {selection!r}" if selection else "it is empty"
            raise ValueError(f"The {role} in {source.paths[0]} has no events: {cause}.")
        if self._of_scores:
            table[SCORE] = table.pop(wanted[0])
        inherited: dict[str, Any] = asdict(source) | {"weight": weight or False, "total": None, "variations": {}}

        def varied(name: str, side: Any) -> tuple[Any, Any]:
            if not isinstance(side, dict):
                return side, side
            define = {"define": source.define | side["define"]} if isinstance(side.get("define"), dict) else {}
            own = section(inherited | side | define, SimulatedSource, f"the variation {name!r}")
            # A side's definition changes something only if it replaces a name, or the side itself uses it.
            texts = [*own.define.values(), own.selection, own.score, own.weight]
            used = {*names, *names_in(" ".join(map(str, texts)))}
            for key in (key for key in own.define if key not in used and not side.get("files")):
                with within(f"The variation {name!r} defines {key!r}, which nothing uses"):
                    one_of(key, names, "column or definition")
            if own.variations:
                raise ValueError(f"The variation {name!r} cannot have variations of its own.")
            return self._selected_and_whole(f"{role}'s variation {name!r}", own)

        selected, whole = dict(given), dict(given)
        for name, pair in given.items():
            if isinstance(pair, tuple):
                selected[name], whole[name] = zip(*(varied(name, side) for side in pair), strict=True)
        selected = {name: with_settings(name, each, source.variations[name]) for name, each in selected.items()}
        selected |= {name: self._reweight(name, each, source) for name, each in source.reweights.items()}
        events = Events(table, weight or False, total=source.total, variations=selected, groups=groups)
        if not self.selection:
            return events, events
        # Any column tells the number of rows. An event without a weight stands for nothing, selected or not.
        sizes = self._read(source, weights[:1] if weight else wanted[:1] or list(table)[:1], None, allow_nan=True)
        sizes = {name: np.where(values == values, values, np.zeros_like(values)) for name, values in sizes.items()}
        return events, Events(sizes, weight or False, total=source.total, variations=whole)


def as_scores(events: Events, role: str) -> Sample:
    """The sample of events that were read for their scores."""
    with within(f"The {role}"):
        return events.sample(lambda each: (slice(None), column(each.table, SCORE, allow_infinite=True)))


def _both(own: str | None, common: str | None) -> str | None:
    return f"({own}) and ({common})" if own and common else own or common


def _factors(formula: Expression, columns: Mapping[str, Array], name: str, value: float) -> Array:
    return formula.values({**columns, name: np.asarray(float(value))})


def _stored_names(source: EventSource) -> list[str]:
    return column_names(source.paths[0], source.tree, format=source.format)


def _is_formula(text: str) -> bool:
    return bool(set(text) & set("*/+-(`<>=")) or text[:1].isdigit()


def _spelt(text: str, names: Sequence[str]) -> str:
    """The file's name for a column; a formula as it is."""
    return text if _is_formula(text) and text.casefold() not in map(str.casefold, names) else find_name(text, names)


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
    name = _spelt(score or SCORE, names)
    if name in weights:
        raise ValueError(f"{name!r} cannot be both the score and a weight.")
    return name


def parsed_variation(given: float | VariationSettings) -> Any:
    """A number, a `PerBin`, or a pair of factors, of weight columns or of tables that name other events."""
    if not isinstance(given, VariationSettings):
        return given
    return (given.down, given.up) if given.per_bin is None else PerBin(given.per_bin)


def with_settings(name: str, sides: Any, given: float | VariationSettings) -> Any:
    """The sides that were read, with any prior or wish that came with them."""
    if not isinstance(given, VariationSettings) or (given.prior is None and not given.as_given):
        return sides
    with within(f"The variation {name!r}"):
        prior = None if given.prior is None else parse_prior(str(given.prior))
        return Variation(*sides, prior=prior, as_given=given.as_given)
