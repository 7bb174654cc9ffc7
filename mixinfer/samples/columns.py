"""Events with several variables, such as a score and an energy."""

from __future__ import annotations

from typing import Any

import numpy as np

from mixinfer.support.validation import Array, as_column, listed

MOST_COLUMNS = 4  # a grid in more is too coarse in each


def column_names(given: Any) -> tuple[str, ...] | None:
    """Those of a pandas or Polars table with several columns."""
    names = tuple(getattr(given, "columns", ()))
    return names if len(names) > 1 and all(isinstance(each, str) for each in names) else None


def as_events(given: Any, name: str, names: tuple[str, ...] | None = None) -> Array:
    """One number for each event, or a row of them. A table's columns are taken in the order of `names`."""
    if names and (own := column_names(given)):
        if not set(names) <= set(own):
            raise ValueError(f"{name} have the columns {listed(own)}, but the model needs {listed(names)}.")
        given = given[list(names)]
    try:
        shape = np.shape(given)
    except ValueError:  # rows of unequal length, which the next line explains
        shape = ()
    if len(shape) != 2 or shape[1] == 1:
        return as_column(given, name, allow_infinite=True)
    if not 1 < shape[1] <= MOST_COLUMNS:
        raise ValueError(
            f"{name} must hold one number per event, or a row of at most {MOST_COLUMNS}, but has shape {shape}. "
            "Let a classifier turn more variables into one score."
        )
    table = given if np.ma.isMaskedArray(given) else np.asarray(given)
    events = np.column_stack([as_column(each, name, allow_infinite=True) for each in table.T])
    if shape[1] == 2 and len(events) and events.min() >= 0 and np.allclose(events.sum(axis=1), 1):
        raise ValueError(
            f"{name} must hold one number per event, but has two that add up to 1, as predict_proba gives. "
            "Pass the signal's column, [:, 1]."
        )
    return events
