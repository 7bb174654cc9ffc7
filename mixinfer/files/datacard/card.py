"""What a datacard states, before any histogram is read."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

Column = tuple[str, str]  # a bin, which Combine also calls a channel, and a process
Effect = float | tuple[float, float]  # one value, or those for −1σ and +1σ

LOG_NORMAL, LINEAR = ("lnN", "lnU"), ("trG", "unif")
SHAPE = re.compile(r"shape(N?2?a?|U)\??")


@dataclass
class NuisanceLine:
    """One line of effects. A `param` has none. `templates` holds the names under which renamed shapes are filed."""

    name: str
    kind: str
    line: int
    arguments: tuple[float, ...] = ()
    effects: dict[Column, Effect] = field(default_factory=dict)
    templates: dict[Column, str] = field(default_factory=dict)
    bounds: tuple[float, float] = (-math.inf, math.inf)


class Value(NamedTuple):
    """A parameter with no constraint: a rateParam or an extArg."""

    line: int
    init: float
    bounds: tuple[float, float] | None
    multiplies: bool


class FormulaLine(NamedTuple):
    line: int
    text: str
    arguments: tuple[str, ...]


class Shapes(NamedTuple):
    """The patterns of a `shapes` line. The `file` is FAKE for a bin that is only counted."""

    line: int
    file: str
    nominal: str = ""
    varied: str = ""


class Statistics(NamedTuple):
    """An autoMCStats line."""

    threshold: float
    with_signal: bool = False
    mode: int = 1


@dataclass
class Card:
    """`lines` has the numbers of the `rate` and `observation` lines, for messages."""

    bins: list[str] = field(default_factory=list)
    observed: dict[str, float] | None = None
    rates: dict[Column, float] = field(default_factory=dict)
    signals: set[str] = field(default_factory=set)
    shapes: dict[Column, Shapes] = field(default_factory=dict)
    nuisances: list[NuisanceLine] = field(default_factory=list)
    values: dict[str, Value] = field(default_factory=dict)
    expressions: dict[str, FormulaLine] = field(default_factory=dict)
    factors: dict[Column, list[str]] = field(default_factory=dict)
    statistics: dict[str, Statistics] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)
    frozen: set[str] = field(default_factory=set)
    renamed: dict[str, str] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)


def number(word: str) -> float:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not abs(value) < 1e100:
        raise ValueError(f"{word[:40]!r} is not a number that can be used.")
    return value


def effect(word: str, kind: str) -> Effect:
    """An entry of a nuisance's line, or 0 for none."""
    if not word.strip("-"):
        return 0.0
    if "/" not in word:
        if (value := number(word)) < 0 and kind not in LINEAR:
            raise ValueError(f"An entry of {kind} cannot be negative, as {word} is.")
        return 0.0 if value == 1 and kind in LOG_NORMAL else value
    if kind not in LOG_NORMAL and not kind.endswith("?"):
        raise ValueError(f"Only lnN and lnU take two values, as in {word}.")
    down, up = map(number, word.split("/", 1))
    if min(down, up) <= 0:
        raise ValueError(f"Both values of {word} must be above 0: they are factors, as in 0.9/1.2.")
    return down, up


def sides(value: Effect) -> tuple[float, float]:
    """A log-normal's factors at −1σ and +1σ."""
    return value if isinstance(value, tuple) else (1 / value, value)
