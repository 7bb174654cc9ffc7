"""The keys of a scan's points: their form, their axes' names, and values that users give for each."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from mixinfer.support.validation import listed, positive

RESERVED = ("peak", "log_ratio_peak_to_zero", "local_z", "cross_section", "valid", "findings")
CrossSections = Mapping[Any, float] | Callable[..., float]


def as_key(key: Any) -> Any:
    """A number, a name or a tuple of them, in Python's own types."""
    if isinstance(key, tuple | list) and key and not any(isinstance(each, tuple | list) for each in key):
        return tuple(map(as_key, key)) if len(key) > 1 else as_key(key[0])
    if isinstance(key, str):
        return str(key)
    if isinstance(key, Real) and math.isfinite(key):
        return int(key) if isinstance(key, Integral) else float(key)
    raise TypeError(f"A scan's keys are finite numbers, names, or tuples of them, not {key!r:.60}.")


def coordinates(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def same_place(first: Any, second: Any) -> bool:
    """Up to rounding: a grid from linspace has 0.30000000000000004 where its user types 0.3."""
    numbers = isinstance(first, float) and isinstance(second, Real)
    return math.isclose(first, second, rel_tol=1e-14) if numbers else first == second


def own_labels(models: Mapping[Any, Any], keys: Sequence[Any]) -> Sequence[str] | None:
    """The names that a patch set has for its axes. They do not apply where its points go by name."""
    return getattr(models, "labels", None) if keys and not isinstance(keys[0], str) else None


def axis_names(keys: Sequence[Any], labels: Sequence[str] | str | None) -> tuple[str, ...]:
    """One for each entry of the keys, which must all be of one form."""
    if len({tuple(isinstance(value, str) for value in coordinates(key)) for key in keys}) != 1:
        raise ValueError(f"A scan needs one or more keys, all of the same form, not [{listed(keys, 5)}].")
    if twice := [key for key, count in Counter(keys).items() if count > 1]:
        raise ValueError(f"Two points have the key {twice[0]!r}; a tuple of one entry is the same as that entry.")
    size = len(coordinates(keys[0]))
    usual = ("point",) if size == 1 else tuple(f"x{axis + 1}" for axis in range(size))
    names = (labels,) if isinstance(labels, str) else tuple(map(str, labels or usual))
    if len(set(names)) != size or len(names) != size:
        raise ValueError(f"Keys such as {keys[0]!r} need {size} different labels, not {listed(names)}.")
    for name in (name for name in names if name in RESERVED or name.startswith(("cls", "credible_"))):
        raise ValueError(f"The label {name!r} could be taken for a column of the table; choose another.")
    return names


def spread_out(keys: Sequence[Any]) -> list[Any]:
    """The keys in an order in which any first few cover the grid: each is the farthest from all before it."""
    # By rank along each axis, so that a grid in logarithmic steps is covered evenly too.
    ranks = np.array([np.unique(axis, return_inverse=True)[1] for axis in zip(*map(coordinates, keys), strict=True)])
    places, gaps, order = ranks / np.maximum(ranks.max(axis=1, keepdims=True), 1), np.full(len(keys), np.inf), []
    for _ in keys:
        order.append(index := int(gaps.argmax()))
        gaps = np.minimum(gaps, ((places - places[:, index, None]) ** 2).sum(axis=0))
        gaps[index] = -1
    return [keys[index] for index in order]


def for_each(keys: Sequence[Any], given: Any, what: str) -> list[Any]:
    """The entry of each key, if `given` is a mapping; else that one value for all."""
    if not isinstance(given, Mapping):
        return [given] * len(keys)
    entries = {as_key(key): value for key, value in given.items()}
    if missing := [key for key in keys if key not in entries]:
        raise ValueError(f"There is no {what} for the points {listed(missing, 5)}.")
    return [entries[key] for key in keys]


def cross_sections_of(keys: Sequence[Any], given: CrossSections | None) -> dict[Any, float]:
    if given is None:
        return {}
    values = (
        [given(*coordinates(key)) for key in keys]
        if callable(given)
        else for_each(keys, as_mapping(given), "cross-section")
    )
    return {
        key: positive(float(value), f"The cross-section at {key!r}") for key, value in zip(keys, values, strict=True)
    }


def as_mapping(given: Any) -> Any:
    return dict(given.items()) if hasattr(given, "items") else given  # a pandas Series too
