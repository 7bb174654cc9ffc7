"""Tables in memory, from any library, as dictionaries of columns."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from mixinfer.files.selection import Expression, Selection
from mixinfer.files.table import as_text, find_name, numbered_names
from mixinfer.support.validation import Array, as_column

MOST_ID_COLUMNS = 8  # a longer list of text is taken for the events' own labels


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
    matrix = table if np.ma.isMaskedArray(table) else np.asarray(table)
    if matrix.ndim != 2:
        raise ValueError(f"Features must be a table with one row per event, not of shape {matrix.shape}.")
    return dict(zip(numbered_names(matrix.shape[1]), matrix.T, strict=True))


def column(table: Mapping[str, Any], name: str, *, allow_infinite: bool = False) -> Array:
    """The column of that name, or else the values of a formula."""
    if name.casefold() not in map(str.casefold, table) and set(name) & set("*/+-("):
        formula = Expression(name)
        values = formula.values({each: exact_column(table, each) for each in formula.names})
        return as_column(values, f"The formula {name!r}", allow_infinite=allow_infinite)
    return as_column(table[find_name(name, list(table))], f"Column {name!r}", allow_infinite=allow_infinite)


def is_numbered(name: str) -> bool:
    """Whether this is the name that a column without one is given."""
    return name.removeprefix("column").isdigit() and name.startswith("column")


def column_list(given: Any) -> list[str] | None:
    """The names, if this is a column's name or a short list of them, and not a value for each event."""
    if isinstance(given, str):
        return [given]
    short = isinstance(given, list | tuple) and 0 < len(given) <= MOST_ID_COLUMNS
    return list(given) if short and all(isinstance(each, str) for each in given) else None


def exact_column(table: Mapping[str, Any], name: str) -> Array:
    """A column in its own type, so that text and huge whole numbers stay as they are."""
    return as_exact(table[find_name(name, list(table))])


def as_exact(given: Any) -> Array:
    """In NumPy, with NaN for a number that is masked or null, and a blank for such text."""
    values = np.asanyarray(given.to_numpy() if type(given).__module__.startswith("awkward") else given)
    if np.ma.is_masked(values):
        values = np.where(np.ma.getmaskarray(values), None, np.ma.getdata(values))  # type: ignore[call-overload]
    if values.ndim != 1:
        raise ValueError(f"A column must hold one value per event, but has the shape {values.shape}.")
    if values.dtype == object and not any(isinstance(each, str | bytes) for each in values):
        return np.array([each if isinstance(each, Real | np.bool_) else np.nan for each in values])
    return as_text(values) if values.dtype.kind in "OS" else np.asarray(values)


def passing_rows(table: Mapping[str, Any], selection: Selection) -> Array:
    return selection.rows({name: exact_column(table, name) for name in selection.names})


def take_rows(table: Mapping[str, Any], rows: Array) -> dict[str, Any]:
    """By position, in each library's own way, which leaves columns of lists as they are."""

    def taken(values: Any) -> Any:
        if isinstance(values, list | tuple | range):
            return [values[row] for row in rows]
        return (
            values[rows] if isinstance(values, np.ndarray) or not hasattr(type(values), "take") else values.take(rows)
        )

    return {name: taken(values) for name, values in table.items()}
