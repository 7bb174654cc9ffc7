"""Array types, and one validator for each kind of input."""

import difflib
import inspect
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def first_rows(mask: Array) -> str:
    """Name the first rows where `mask` holds, for an error message."""
    rows = np.flatnonzero(mask)
    more = f" and {len(rows) - 5} more" if len(rows) > 5 else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:5]))}{more} (counting from 0)"


def listed(names: Iterable[Any], most: int = 20) -> str:
    """The first few, quoted, for a message."""
    shown = [repr(name) for name in names]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most))


@contextmanager
def within(place: str) -> Iterator[None]:
    """Say where in the user's input an error arose."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def as_column(values: ArrayLike, name: str, *, allow_infinite: bool = False, per: str = "event") -> Array:
    """One number per event, as floats. NumPy, pandas, Polars and Awkward columns all serve."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} is masked in {first_rows(np.ma.getmaskarray(values))}; remove those events.")
    try:
        column = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold one number per {per}: {error}") from None
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise ValueError(f"{name} must hold one number per {per}, but has shape {column.shape}.")
    bad = np.isnan(column) if allow_infinite else ~np.isfinite(column)
    if bad.any():
        what = "NaN" if allow_infinite else "NaN or infinite"
        remedy = "correct or remove those events" if per == "event" else f"each {per} needs a number"
        raise ValueError(f"{name} is {what} in {first_rows(bad)}; {remedy}.")
    return column


def as_counts(values: ArrayLike, name: str, *, whole: bool = True) -> Array:
    """Event counts of any shape, as floats."""
    try:
        counts = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a number of events, or an array of them, not {values!r:.80}.") from None
    bad = ~np.isfinite(counts) | (counts < 0) | (whole & (counts != np.round(counts)))
    if bad.any():
        kind = "a whole number" if whole else "a number"
        raise ValueError(f"{name} must be {kind} of events, 0 or more, but holds {counts[bad].flat[0]:g}.")
    return counts


def positive(value: float, name: str) -> float:
    """A finite number above 0."""
    if not (math.isfinite(value) and value > 0):
        raise ValueError(f"{name} must be a finite number above 0, not {value}.")
    return float(value)


def whole_number(value: Any, name: str, least: int = 1) -> int:
    if not (isinstance(value, Real) and least <= float(value) < math.inf and float(value).is_integer()):
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)  # type: ignore[call-overload]


def require_rows(size: int, columns: Mapping[str, Array]) -> None:
    for name, values in columns.items():
        if len(values) != size:
            raise ValueError(f"There are {size} rows of features but {len(values)} values of {name}.")


def probability(value: float, name: str = "The level") -> float:
    """A confidence or credibility level."""
    if not (isinstance(value, Real | np.ndarray) and 0 < value < 1):
        raise ValueError(f"{name} must lie between 0 and 1 (0.9 for 90%), not {value}.")
    return float(value)


def one_of(value: str, choices: Iterable[str], name: str) -> str:
    """`value` if it is among `choices`; else an error that offers the nearest."""
    options = list(choices)
    if value in options:
        return value
    by_lower_case = {option.lower(): option for option in options}
    nearest = difflib.get_close_matches(str(value).lower(), by_lower_case, n=1)
    hint = f"Did you mean {by_lower_case[nearest[0]]!r}? " if nearest else ""
    raise ValueError(f"Unknown {name} {value!r}. {hint}The choices are {listed(options)}.")


def by_label(given: Any) -> Any:
    """A pandas Series or DataFrame whose labels are names, as a dictionary: their order must not matter."""
    labelled = hasattr(given, "items") and not isinstance(given, Mapping)
    return dict(given.items()) if labelled and any(isinstance(key, str) for key, _ in given.items()) else given


def frozen(values: ArrayLike) -> Array:
    """A read-only copy, so that neither the caller nor we can change a value after the fact."""
    copy = np.array(values)
    copy.flags.writeable = False
    return copy


def warned(doubts: Iterable[str]) -> tuple[str, ...]:
    """Warn of each, at the user's own line, and return them for the result's notes."""
    notes, frame, level = tuple(doubts), inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("mixinfer."):
        frame, level = frame.f_back, level + 1
    for note in notes:
        warnings.warn(note, RuntimeWarning, stacklevel=level)
    return notes


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back those warnings, for work whose findings are reported later and together."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield
