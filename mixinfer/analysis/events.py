"""Simulated events before they are scored: a table, its weights and its variations."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from mixinfer.files.table import find_name, numbered_names
from mixinfer.samples import Sample, down_and_up
from mixinfer.support.validation import Array, as_column, positive

_WEIGHT = re.compile(r"(?i)weight(?!ed)|wgt|wght|^wt?([_.]|$)|[_.]wt$")

# From a table, and the nominal table that it may be a variation of: the rows to use, and their scores.
Scoring = Callable[[Any, Any], tuple[Array | slice, Array]]


def weight_like(names: Sequence[str]) -> list[str]:
    """The names that are plainly those of weights."""
    return [name for name in names if _WEIGHT.search(name)]


def unnamed_weight(names: Sequence[str], remedy: str) -> str | None:
    """The weights of a user who has not said. Only a lone column called "weight" is taken unasked."""
    candidates = weight_like(names)
    if len(candidates) > 1 or (candidates and candidates[0].lower() not in ("weight", "weights")):
        raise ValueError(f"There seem to be weights in {', '.join(map(repr, candidates))}. {remedy}")
    return candidates[0] if candidates else None


def names_of(table: Any) -> list[str] | None:
    """The columns of a dictionary, record array, or pandas, Polars, Arrow or Awkward table; else None."""
    if isinstance(table, Mapping):
        return list(map(str, table))
    if isinstance(table, np.ndarray):
        return table.dtype.names and list(table.dtype.names)  # type: ignore[return-value]
    # On the type, since a table may also offer its columns as attributes.
    for attribute in ("column_names", "columns", "fields"):
        if hasattr(type(table), attribute):
            return list(map(str, getattr(table, attribute))) or None
    return None


def columns_of(table: Any) -> Mapping[str, Any]:
    """Any table as a dictionary of columns. Those of a plain matrix are numbered."""
    names = names_of(table)
    if names is not None:
        keys = list(table) if hasattr(table, "keys") else names
        return {name: table[key] for name, key in zip(names, keys, strict=True)}
    matrix = np.asarray(table)
    if matrix.ndim != 2:
        raise ValueError(f"Features must be a table with one row per event, not of shape {matrix.shape}.")
    return dict(zip(numbered_names(matrix.shape[1]), matrix.T, strict=True))


def column(table: Mapping[str, Any], name: str, *, allow_infinite: bool = False) -> Array:
    return as_column(table[find_name(name, list(table))], f"Column {name!r}", allow_infinite=allow_infinite)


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
        The expected events that each row stands for: a column's name, an array, or False for none. If left
        out, a column called "weight" is used, and other columns that look like weights are an error.
    total
        Rescales the weights to this sum.
    variations
        As in :class:`Sample`, with `Events` in place of varied samples. Varied weights may be named.
    """

    table: Any
    weight: Any = None
    _: KW_ONLY
    total: float | None = None
    variations: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "table", columns_of(self.table))
        if len({len(values) for values in self.table.values()}) != 1 or not len(self):
            raise ValueError("A table of simulated events needs at least one row, and columns of one length.")
        object.__setattr__(self, "variations", {name: down_and_up(each) for name, each in self.variations.items()})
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

    def weight_columns(self) -> Iterator[str]:
        """The columns that serve as weights, nominal or varied."""
        sides = [side for pair in self.variations.values() if isinstance(pair, tuple | list) for side in pair]
        return (each for each in (self.weight, *sides) if isinstance(each, str))

    def sample(self, scoring: Scoring) -> Sample:
        """The scores of the rows that `scoring` keeps. They stand for all the rows, so the total is kept."""
        rows, scores = scoring(self.table, None)
        summed = len(self) if self.weight is False else positive(self.weights().sum(), "The summed weight")
        # A Sample rescales varied weights as it does the nominal ones, which here may be 1 for each kept row.
        unit = len(scores) / summed if self.weight is False else 1.0

        def varied(side: Any) -> Any:
            if np.isscalar(side) and not isinstance(side, str):
                return side
            if not isinstance(side, Events):
                return replace(self, weight=side)._kept_weights(rows) * unit
            side_rows, side_scores = scoring(side.table, self.table)
            weights = side._kept_weights(side_rows) * unit
            if side.total is None:
                return Sample(side_scores, None if side.weight is False else weights)
            return Sample(side_scores, weights, total=side.total * (1 if self.total else unit))

        return Sample(
            scores,
            None if self.weight is False else self._kept_weights(rows),
            total=self.total,
            variations={
                name: tuple(map(varied, given)) if isinstance(given, tuple | list) else given
                for name, given in self.variations.items()
            },
        )

    def stand_in(self) -> Sample:
        """A sample of one event with the same total, on which a model's options can be tried."""
        summed = positive(self.weights().sum(), "The summed weight")
        return Sample([0.0], None if self.weight is False else [summed], total=self.total)

    def _kept_weights(self, rows: Array | slice) -> Array:
        weights = self.weights()
        if isinstance(rows, slice):
            return weights
        kept = weights[rows]
        return kept * (weights.sum() / positive(kept.sum(), "The summed weight of the held-out events"))
