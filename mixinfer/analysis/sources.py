"""Where a sample's events are kept, and which columns hold their scores and weights."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mixinfer.checks import Array, as_column
from mixinfer.files import column_names, read_columns
from mixinfer.files.table import find_name
from mixinfer.samples import Sample

_WEIGHT = re.compile(r"(?i)weight(?!ed)|wgt|wght|^wt?([_.]|$)|[_.]wt$")


def weight_like(names: Sequence[str]) -> list[str]:
    """The names that are plainly those of weights."""
    return [name for name in names if _WEIGHT.search(name)]


@dataclass(frozen=True)
class Source:
    """The files of one sample. `weight` is a column, False for none, or None if the user has not said."""

    name: str
    files: tuple[str, ...]
    tree: str | None = None
    selection: str | None = None
    decimal: str | None = None
    weight: str | bool | None = None
    total: float | None = None

    def names(self) -> list[str]:
        return column_names(self.files[0], self.tree)

    def read(self, columns: Sequence[str]) -> dict[str, Array]:
        return read_columns(
            self.files, columns, tree=self.tree, selection=self.selection, decimal=self.decimal
        )

    def with_weight(self, names: Sequence[str]) -> Source:
        """Settle the weight column. Only one called "weight" is taken without being named."""
        if self.weight is not None:
            return self
        candidates = weight_like(names)
        if not candidates:
            return replace(self, weight=False)
        if len(candidates) == 1 and candidates[0].lower() in ("weight", "weights"):
            return replace(self, weight=candidates[0])
        raise ValueError(
            f"{self.files[0]} seems to hold weights: {', '.join(map(repr, candidates))}. Name the column "
            f"for the {self.name} (--weight, or weight = in an analysis file), or say that there is none "
            "(--unweighted, or weight = false)."
        )

    def score_column(self, score: str | None, names: Sequence[str]) -> str:
        """The column that was named, or the only one that is no weight, or the one called "score"."""
        weight = str(self.weight).casefold()
        others = [name for name in names if name.casefold() != weight and not weight_like([name])]
        if score is None and len(others) == 1:
            return others[0]
        if score is None and "score" not in map(str.casefold, others):
            raise ValueError(
                f"{self.files[0]} has the columns {', '.join(map(repr, names[:20]))}. Name the one with the "
                "classifier's scores (--score), or the features to train a classifier on (--features)."
            )
        try:
            return find_name(score or "score", names)
        except ValueError as error:
            raise ValueError(f"{self.files[0]}: {error}") from None


def read_sample(source: Source, score: str | None) -> tuple[Sample, str | None]:
    """The simulated scores, and the column that weights them."""
    names = source.names()
    source = source.with_weight(names)
    column, weight = source.score_column(score, names), source.weight or None
    assert not isinstance(weight, bool)
    table = source.read([column, *filter(None, [weight])])
    try:
        return Sample(table[column], table[weight] if weight else None, total=source.total), weight
    except ValueError as error:
        raise ValueError(f"The {source.name} in {source.files[0]}: {error}") from None


def read_observed(source: Source, score: str | None) -> Array:
    """The observed scores. Each row is one event, so weights other than 1 are refused."""
    names = source.names()
    column = source.score_column(score, names)
    weights = weight_like(names) if source.weight is None else []
    table = source.read([column, *weights])
    for name in weights:
        if (table[name] != 1).any():
            raise ValueError(
                f"{source.files[0]} has weights other than 1 in {name!r}, but observed events count once. "
                "If these are real events, say that the column is to be ignored (--unweighted)."
            )
    return as_column(table[column], f"{column!r} in {source.files[0]}", allow_infinite=True)
