"""The signal points of a scan: their keys from files' names, a choice among them, and their models on demand."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mixinfer.files.selection import Selection
from mixinfer.results.scan_keys import as_key, coordinates, spread_out
from mixinfer.support.validation import one_of

NUMBER = re.compile(r"(\d+(?:[.p]\d+)?(?:e[-+]?\d+)?)")  # file names often have 125p5 for 125.5


@dataclass(frozen=True)
class OnDemand(Mapping[Any, Any]):
    """Each point's entry is built only when it is asked for, since all at once might not fit in memory."""

    points: Sequence[Any]
    build: Callable[[Any], Any]
    labels: tuple[str, ...] = ()

    def __getitem__(self, key: Any) -> Any:
        return self.build(key)

    def __contains__(self, key: object) -> bool:
        return key in self.points

    def __iter__(self) -> Iterator[Any]:
        return iter(self.points)

    def __len__(self) -> int:
        return len(self.points)


def whole_if_possible(number: float) -> float:
    return int(number) if number.is_integer() else number


def by_point(paths: Sequence[Path]) -> dict[Any, Path]:
    """The files by the numbers in which their names differ; or by their names, if those differ in more."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("Name each file once.")
    parts = [NUMBER.split(str(path)) for path in paths]
    if len({tuple(each[::2]) for each in parts}) == 1:
        numbers = [[whole_if_possible(float(text.replace("p", "."))) for text in each[1::2]] for each in parts]
        varying = [values for values in zip(*numbers, strict=True) if len(set(values)) > 1]
        if len(set(keys := list(map(as_key, zip(*varying, strict=True))))) == len(paths):
            return dict(zip(keys, paths, strict=True))
    stems = [path.stem for path in paths]
    return dict(zip(stems if len(set(stems)) == len(stems) else map(str, paths), paths, strict=True))


def chosen_points(keys: Sequence[Any], labels: Sequence[str], where: str | None, most: int | None) -> list[Any]:
    """Of the keys that meet a condition on their `labels`, at `most` so many, spread evenly."""
    if where is not None:
        condition, axes = Selection(where), zip(*map(coordinates, keys), strict=True)
        columns = dict(zip(labels, map(np.array, axes), strict=True))
        rows = condition.rows({name: columns[one_of(name, labels, "axis")] for name in condition.names})
        if not len(rows):
            spans = ", ".join(f"{name} from {min(each)} to {max(each)}" for name, each in columns.items())
            raise ValueError(f"No point meets the condition {where!r}. The points have {spans}.")
        keys = [keys[row] for row in rows]
    taken = set(keys if most is None else spread_out(keys)[:most])
    return [key for key in keys if key in taken]
