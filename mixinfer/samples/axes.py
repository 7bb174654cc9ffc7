"""Histogram objects as plain values: what their bins hold, and which bins those are."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixinfer.support.validation import Array, as_column, as_counts, frozen, listed

ROUNDING = 1e-6  # ten times that of single precision, in which ROOT files often hold edges and contents
MOST_OF_A_BIN = 0.01  # edges far from 0, such as dates, must still agree to this share of a bin's width


@dataclass(frozen=True, eq=False)
class Edges:
    """An axis of numbers. Its underflow and overflow belong to the end bins."""

    edges: Array

    def __len__(self) -> int:
        return len(self.edges) - 1

    def take(self, column: Array, own: Axis, name: str) -> Array:
        """`column`, which lies along the axis `own`, in the bins of this one."""
        widths = np.pad(np.nan_to_num(np.diff(self.edges), posinf=1e300), 1, mode="edge")
        width = np.minimum(widths[1:], widths[:-1])
        slack = np.minimum(ROUNDING * (np.abs(self.edges) + width), MOST_OF_A_BIN * width)
        if not isinstance(own, Edges) or len(own) != len(self):
            raise ValueError(f"The bin edges of {name} differ from those of the other histograms.")
        if (apart := ~np.isclose(own.edges, self.edges, rtol=0, atol=slack)).any():
            raise ValueError(
                f"The bin edges of {name} differ from those of the other histograms: it has "
                f"{own.edges[apart][0]:.10g} where they have {self.edges[apart][0]:.10g}."
            )
        return column


@dataclass(frozen=True)
class Categories:
    """An axis of names. One that `grows` as it is filled has no events in the categories that it lacks."""

    names: tuple[str, ...]
    grows: bool = False

    def __len__(self) -> int:
        return len(self.names)

    def take(self, column: Array, own: Axis, name: str) -> Array:
        """`column`, which lies along the axis `own`, in the order of this one."""
        if not isinstance(own, Categories):
            raise ValueError(f"{name} has bin edges, but the other histograms have categories.")
        if own.names == self.names:
            return column
        held, mine, theirs = dict(zip(own.names, column, strict=True)), set(self.names), set(own.names)
        if len(mine) < len(self) or len(theirs) < len(own) or not (theirs == mine or (own.grows and theirs < mine)):
            raise ValueError(
                f"The categories of {name} are {listed(own.names)}, but the other histograms have "
                f"{listed(self.names)}. Give them all the same categories, each once, in any order."
            )
        return np.array([held.get(each, 0.0) for each in self.names])


Axis = Edges | Categories


@dataclass(frozen=True, eq=False)
class Contents:
    """Σw and Σw² in each bin. A plain array has no axis, and its variances are unknown."""

    values: Array
    variances: Array | None = None
    axis: Axis | None = None

    def along(self, axis: Axis | None, name: str) -> Contents:
        """The same in the bins of `axis`, or an error if they are other bins."""
        if axis is None or self.axis is None:
            return self
        variances = None if self.variances is None else axis.take(self.variances, self.axis, name)
        return Contents(axis.take(self.values, self.axis, name), variances, axis)


def fullest_axis(contents: Iterable[Contents]) -> Axis | None:
    """The first of the longest axes, against which the others are matched."""
    return max((each.axis for each in contents if each.axis is not None), key=len, default=None)


def read_contents(given: Any, name: str) -> Contents:
    """An array, or a hist, boost-histogram or uproot histogram."""
    if not hasattr(given, "axes") or not hasattr(given, "variances"):
        if isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) == 1:
            raise ValueError(f"{name} holds two arrays, as np.histogram gives. Pass the first, with the contents.")
        return Contents(frozen(as_column(np.full(1, given) if np.isscalar(given) else given, name, per="bin")))
    if given.kind != "COUNT":
        raise ValueError(
            f"{name} holds the mean of a quantity in each bin, as a TProfile or a mean storage does. "
            "Give a histogram that counts events."
        )
    if len(given.axes) != 1:
        raise ValueError(f"{name} has {len(given.axes)} axes; project it onto one.")
    values, variances = as_column(given.values(flow=True), name, per="bin"), given.variances(flow=True)
    if not _keeps_variances(given) and (values != np.abs(np.round(values))).any():
        variances = None  # the libraries would report the contents, as if these were counts
    axis, starts = _read_axis(given.axes[0], values, name)
    return Contents(
        frozen(np.add.reduceat(values, starts)),
        None if variances is None else frozen(np.add.reduceat(as_column(variances, name, per="bin"), starts)),
        axis,
    )


def observed_counts(given: Any, axis: Axis | None) -> Array:
    """The events in each bin. Only an array may hold fractions, as Asimov data do."""
    name = "The observed histogram"
    contents = read_contents(given, name).along(axis, name.lower())
    values, variances = contents.values, contents.variances
    # Contents that were set by hand leave the variances at 0.
    counted = variances is not None and (np.allclose(variances, values, rtol=10 * ROUNDING) or not variances.any())
    if contents.axis is not None and not (counted and np.allclose(values, np.round(values), rtol=ROUNDING)):
        raise ValueError(
            f"{name} was filled with weights, or scaled, but each observed event counts once. Fill it without "
            "weights. For expected counts in place of data, pass its values as an array."
        )
    return as_counts(values, "Each observed count", whole=False)


def _keeps_variances(histogram: Any) -> bool:
    """Whether it is a TH1 with Sumw2, or has Weight storage."""
    return histogram.weighted if hasattr(histogram, "weighted") else histogram.view().dtype.names is not None


def _read_axis(axis: Any, values: Array, name: str) -> tuple[Axis, Array]:
    """The axis, and where each of its bins starts among `values`, which include any underflow and overflow."""
    flows = len(values) - len(axis)
    underflow = flows == 2 or (flows == 1 and axis.traits.underflow)
    bins = np.arange(len(axis)) + underflow
    names = _category_names(axis)
    if not names or (len(names) < len(axis) and np.delete(values, bins[list(names)]).any()):
        edges = axis.edges() if callable(axis.edges) else axis.edges
        return Edges(frozen(np.asarray(edges, dtype=float))), np.append(0, bins[1:])
    bins = bins[list(names)]
    if other := np.abs(np.delete(values, bins)).sum():
        raise ValueError(
            f"{name} holds {other:g} events in its 'other' bin, outside the categories {listed(names.values())}. "
            "Give those events a category, or leave them out."
        )
    return Categories(tuple(names.values()), getattr(axis.traits, "growth", False)), bins


def _category_names(axis: Any) -> dict[int, str]:
    """The names of the bins that have one, by position."""
    if hasattr(axis, "member"):
        # ROOT lists labels as they were set, each with its bin's number, and leaves spare bins when it extends.
        labels = enumerate(axis.member("fLabels", none_if_missing=True) or (), 1)
        return dict(
            sorted(((each.member("@fUniqueID", none_if_missing=True) or at) - 1, str(each)) for at, each in labels)
        )
    return {} if axis.traits.ordered else dict(enumerate(map(str, axis)))
