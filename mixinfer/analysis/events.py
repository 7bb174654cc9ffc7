"""Simulated events before they are scored: a table, its weights and its variations."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from mixinfer.analysis.tables import column, column_list, columns_of, passing_rows, take_rows
from mixinfer.files.selection import Selection
from mixinfer.samples import Reweight, Sample, Variation, down_and_up
from mixinfer.samples.totals import Weighting
from mixinfer.support.validation import Array, as_column, positive, within

ID = "id"  # the column that identifies events, if no other is named
_OF_A_W_BOSON = r"(mass|m|mt|pt|et|eta|phi|theta|e|energy|p[xyz]?|y|rapidity|charge|tag\w*|jet\w*|d?r|cos\w*)\d*(_|$)"
_WEIGHT = re.compile(rf"(?i)weight(?!ed)|wgt|wght|^w([_.](?!{_OF_A_W_BOSON})|$)|^wt([_.]|$)|[_.]wt$")

# From some events, nominal or varied: the rows to use, and their scores.
Scoring = Callable[["Events"], tuple[Array | slice, Array]]


def weight_like(names: Sequence[str]) -> list[str]:
    """The names that are plainly those of weights."""
    return [name for name in names if _WEIGHT.search(name)]


def unnamed_weight(names: Sequence[str], remedy: str) -> str | None:
    """The weights of a user who has not said. Only a lone column called "weight" is taken unasked."""
    candidates = weight_like(names)
    if len(candidates) > 1 or (candidates and candidates[0].lower() not in ("weight", "weights")):
        raise ValueError(f"There seem to be weights in {', '.join(map(repr, candidates))}. {remedy}")
    return candidates[0] if candidates else None


@dataclass(frozen=True, eq=False, repr=False)
class Events:
    """Simulated events with their features, for :func:`mixinfer.analyze`.

    One set of events with two weights is given twice: ``Events(table, "w_signal")`` as the signal and
    ``Events(table, "w_background")`` as the background.

    Parameters
    ----------
    table
        A dictionary of columns, a pandas, Polars, Arrow or Awkward table, or a matrix with a row per event.
    weight
        The expected events that each row stands for: a column's name, a formula such as ``"xsec * genWeight"``, an
        array, or False for none. If left out, a column called "weight" is used, and other columns that look like
        weights are an error.
    total
        Rescales the weights to this sum.
    variations
        As in :class:`Sample`, with `Events` in place of varied samples. Varied weights may be named.
    groups
        What identifies an event, so that its varied copies and resampled showers stay in one fold of the training:
        a column's name, a list of names (run and event), or an array. Varied events inherit a name. If left out,
        a column called "id" is used.
    """

    table: Any
    weight: Any = None
    _: KW_ONLY
    total: float | None = None
    variations: Mapping[str, Any] = field(default_factory=dict)
    groups: Any = None
    _whole: Events | None = None  # what a selection kept these rows from; it needs only their weights
    _forms: Mapping[str, Variation] = field(default_factory=dict)  # what `variations` said beyond their sides

    def __post_init__(self) -> None:
        object.__setattr__(self, "table", columns_of(self.table))
        if len({len(values) for values in self.table.values()}) != 1 or not len(self):
            raise ValueError("A table of simulated events needs at least one row, and columns of one length.")
        forms = {name: each for name, each in self.variations.items() if isinstance(each, Variation)}
        object.__setattr__(self, "_forms", {**self._forms, **forms})
        given = {name: down_and_up(each) for name, each in self.variations.items()}
        given |= {name: (each.down, each.up) for name, each in forms.items()}
        pairs = {name: tuple(each) for name, each in given.items() if isinstance(each, list | np.ndarray)}
        object.__setattr__(self, "variations", given | pairs)
        if self.weight is None:
            remedy = "Name the column, as in mi.Events(table, weight=...), or give weight=False."
            object.__setattr__(self, "weight", unnamed_weight(list(self.table), remedy) or False)

    def __len__(self) -> int:
        return len(next(iter(self.table.values()), ()))

    def __repr__(self) -> str:
        return f"<Events: {len(self)} rows of {len(self.table)} columns>"

    def weights(self) -> Array:
        """Each row's weight, before any rescaling to `total`."""
        if self.weight is False:
            return np.ones(len(self))
        named = isinstance(self.weight, str)
        values = column(self.table, self.weight) if named else as_column(self.weight, "weight")
        if len(values) != len(self):
            raise ValueError(f"There are {len(self)} events but {len(values)} weights.")
        return values

    @property
    def weighting(self) -> Weighting:
        """What was said of these events' size."""
        return Weighting(len(self), None if self.weight is False else self.weights(), self.total)

    def sides(self) -> Iterator[tuple[str, Any]]:
        """The name and each side of the variations that have two."""
        return ((name, side) for name, pair in self.variations.items() if isinstance(pair, tuple) for side in pair)

    def weight_columns(self) -> Iterator[str]:
        """The columns that serve as weights, nominal or varied."""
        return (each for each in (self.weight, *(side for _, side in self.sides())) if isinstance(each, str))

    def selected(self, selection: str) -> Events:
        """The events that meet a condition, such as ``"energy > 10"``. It lowers their `total` and their sides'.

        Parameters
        ----------
        selection
            The condition, in terms of the table's columns.

        Returns
        -------
        Events
            A copy with those rows alone.
        """
        return self._subset(Selection(selection)).part_of(self)

    def part_of(self, whole: Events) -> Events:
        """These rows as what a selection kept of `whole`: each total falls to the share of its weight that is left.

        Weights need no change, since each still stands for as many events as before.
        """

        def lowered(part: Events, entire: Events, total: float | None) -> Events:
            return replace(part, total=total and total * part.weighting.summed / entire.weighting.summed)

        def side_part(part: Any, entire: Any) -> Any:
            if not isinstance(part, Events):
                return part
            # A mere shape has the nominal yield before the selection, and may keep another share of it.
            inherits = entire.weight is False and entire.total is None and not whole.weighting.is_shape
            return lowered(part, entire, whole.weighting.size if inherits else entire.total)

        variations = {
            name: tuple(map(side_part, given, whole.variations[name])) if isinstance(given, tuple) else given
            for name, given in self.variations.items()
        }
        return replace(lowered(self, whole, whole.total), variations=variations, _whole=whole._whole or whole)

    def before_selection(self) -> float | None:
        """The expected events before any selection, or None if there was none or these are only a shape."""
        return None if self._whole is None else self._whole.stand_in().total

    def sample(self, scoring: Scoring) -> Sample:
        """The scores of the rows that `scoring` keeps. They stand for all the rows, so the total is kept."""
        rows, scores = scoring(self)
        # Without nominal weights, varied ones are factors, and must keep their mean rather than their sum.
        unit = len(scores) / len(self) if self.weight is False else 1.0

        def varied(side: Any) -> Any:
            if isinstance(side, Events):
                return replace(side, variations={}).sample(lambda _: scoring(side))
            return side if side is None or _is_factor(side) else replace(self, weight=side)._kept_weights(rows) * unit

        weights = None if self.weight is False else self._kept_weights(rows)
        variations: dict[str, Any] = self._with_sides(varied) | self._reweights(rows)
        for name in variations.keys() & self._forms.keys():
            variations[name] = replace(self._forms[name], down=variations[name][0], up=variations[name][1])
        return Sample(scores, weights, total=self.total, variations=variations)

    def stand_in(self) -> Sample:
        """A sample of one event with the same total, on which a model's options can be tried."""
        weighting = self.weighting
        return Sample([0.0], total=None if weighting.is_shape else weighting.size)

    def _with_sides(self, change: Callable[[Any], Any]) -> dict[str, Any]:
        changed = dict(self.variations)
        for name, given in self.variations.items():
            with within(f"Variation {name!r}"):
                changed[name] = tuple(map(change, given)) if isinstance(given, tuple) else given
        return changed

    def _reweights(self, rows: Array | slice) -> dict[str, Reweight]:
        own = {name: each for name, each in self.variations.items() if isinstance(each, Reweight)}
        return {name: each.of_rows(np.arange(len(self))[rows], len(self)) for name, each in own.items()}

    def _subset(self, selection: Selection) -> Events:
        rows = passing_rows(self.table, selection)
        if not len(rows):
            raise ValueError(f"No event passes the selection {selection.text!r}.")

        def kept(given: Any) -> Any:
            if isinstance(given, Events):
                return given._subset(selection)
            if given is None or np.isscalar(given) or column_list(given):
                return given
            if len(given) != len(self):
                raise ValueError(f"There are {len(self)} events but {len(given)} weights or groups.")
            return np.asarray(given)[rows]

        table, variations = take_rows(self.table, rows), self._with_sides(kept) | self._reweights(rows)
        return replace(self, table=table, weight=kept(self.weight), groups=kept(self.groups), variations=variations)

    def _kept_weights(self, rows: Array | slice) -> Array:
        weights = self.weights()
        if isinstance(rows, slice):
            return weights
        kept = weights[rows]
        return kept * (weights.sum() / positive(kept.sum(), "The summed weight of the held-out events"))


def _is_factor(side: Any) -> bool:
    return np.isscalar(side) and not isinstance(side, str)
