"""Channels of components, and the ways in which parameters change a component's yields.

A modifier names the parameter entries that it reads in `rows`. Shifts come first, then the factors before a
`Normalize`, then the other factors, and last `Pooled`.
"""

from __future__ import annotations

from dataclasses import dataclass

from mixinfer.support.validation import Array

ONE = ""  # the row of a factor that is always 1


@dataclass(frozen=True, eq=False)
class Scale:
    """One factor on all bins, or one on each."""

    rows: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Normalize:
    """Makes the yields so far sum to `total`."""

    total: float
    rows: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class TwoSided:
    """A change that is straight beyond ±`widths`, and has two continuous derivatives within (HistFactory's code 4p)."""

    rows: tuple[str, ...]
    down: Array  # (bins or 1, rows): the change at −1
    up: Array
    widths: Array | float = 1.0


class Shift(TwoSided):
    """Adds to the yields, which can turn negative (HistFactory's histosys)."""


class FlooredShift(Shift):
    """The same, after which each yield that it moves is floored at 0 (Combine's shape)."""


class Morph(TwoSided):
    """Adds to the log yields, which therefore stay positive."""


@dataclass(frozen=True, eq=False)
class Wiggle:
    """Each bin has a parameter of its own, which adds `sizes` to the log yield at +1."""

    rows: tuple[str, ...]
    sizes: Array  # (bins,)


@dataclass(frozen=True, eq=False)
class Series:
    """Adds to the log yields a Chebyshev series in its one row, which must stay between `lower` and `upper`."""

    rows: tuple[str, ...]
    lower: float
    upper: float
    coefficients: Array  # (bins, degree + 1)


@dataclass(frozen=True, eq=False)
class NormSys:
    """Factors of `down` at −1 and `up` at +1: exponential beyond, polynomial within (HistFactory's code 4)."""

    rows: tuple[str, ...]
    down: Array  # (rows,)
    up: Array


@dataclass(frozen=True, eq=False)
class Share:
    """Multiplies by a logistic function of the parameters, relative to its value where they are 0."""

    rows: tuple[str, ...]
    logit: Array  # (bins, 1)
    slopes: Array  # (bins, rows)


@dataclass(frozen=True, eq=False)
class Operation:
    """A function of the graph, of a sum of terms. Each is a number times two operands: operations, names or ONE."""

    function: int
    terms: tuple[tuple[float, Operation | str, Operation | str], ...]


@dataclass(frozen=True, eq=False)
class Formula:
    """A factor on all bins. `names` are what the `operation` calls the rows."""

    rows: tuple[str, ...]
    names: tuple[str, ...]
    operation: Operation


@dataclass(frozen=True, eq=False)
class Pooled:
    """Adds to each bin its row times an error, which the components with that row share (Combine's autoMCStats).

    The error is the quadrature sum of their `sds`, each times its component's factors on all bins.
    """

    rows: tuple[str, ...]  # ONE for a bin that has none
    sds: Array  # (bins,)


Modifier = Scale | Normalize | Shift | FlooredShift | Morph | Wiggle | Series | NormSys | Share | Formula | Pooled


@dataclass(frozen=True, eq=False)
class Component:
    """One source of events. A signal's yields are those for one unit of its strength."""

    name: str
    nominal: Array
    modifiers: tuple[Modifier, ...] = ()
    signal: bool = False


@dataclass(frozen=True, eq=False)
class Channel:
    """A check sums neighbouring bins until at most `checked_bins` remain."""

    name: str
    bins: tuple[str, ...]
    components: tuple[Component, ...]
    checked_bins: int | None = None
