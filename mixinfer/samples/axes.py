"""Histogram objects as plain values: what their bins hold, and which bins those are."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixinfer.support.validation import Array, as_column, as_counts, frozen, listed

ROUNDING = 1e-6  # ten times that of single precision, in which ROOT files often hold edges and contents
MOST_OF_A_BIN = 0.01  # edges far from 0, such as dates, must still agree to this share of a bin's width
BY_POSITION = (
    "If they are the same bins in the same order, pass the one with names as an array, such as by .to_numpy()."
)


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
        if isinstance(own, Categories):
            raise ValueError(f"The bins of {name} have names, but the other histograms have edges. {BY_POSITION}")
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
            raise ValueError(f"The bins of {name} have edges, but the other histograms have categories. {BY_POSITION}")
        if own.names == self.names:
            return column
        held, mine, theirs = dict(zip(own.names, column, strict=True)), set(self.names), set(own.names)
        if len(mine) < len(self) or len(theirs) < len(own) or not (theirs == mine or (own.grows and theirs < mine)):
            raise ValueError(
                f"The categories of {name} are {listed(own.names)}, but the other histograms have "
                f"{listed(self.names)}. Give them all the same categories, each once, in any order."
            )
        return np.array([held.get(each, 0.0) for each in self.names])


@dataclass(frozen=True, eq=False)
class Axes:
    """Several axes. Their cells are counted with the last axis running fastest."""

    axes: tuple[Edges | Categories, ...]
    names: tuple[str, ...]  # empty for an axis without one

    def __len__(self) -> int:
        return math.prod(map(len, self.axes))

    def take(self, column: Array, own: Axis, name: str) -> Array:
        """`column`, which lies along the axes `own`, in the cells of these. Axes with names are matched by them."""
        if not isinstance(own, Axes) or len(own.axes) != len(self.axes):
            raise ValueError(f"{name} does not have {len(self.axes)} axes, as the other histograms do.")
        order = list(range(len(self.axes)))
        if all(self.names) and all(own.names) and own.names != self.names:
            if sorted(own.names) != sorted(set(self.names)):
                raise ValueError(
                    f"The axes of {name} are {listed(own.names)}, but the others' are {listed(self.names)}."
                )
            order = [own.names.index(each) for each in self.names]
        cells = column.reshape([len(each) for each in own.axes]).transpose(order)
        for index, (axis, source) in enumerate(zip(self.axes, order, strict=True)):
            cells = np.apply_along_axis(axis.take, index, cells, own.axes[source], name)
        return cells.ravel()


Axis = Edges | Categories | Axes


def each_axis(axis: Axis) -> tuple[Edges | Categories, ...]:
    return axis.axes if isinstance(axis, Axes) else (axis,)


@dataclass(frozen=True, eq=False)
class Contents:
    """Σw and Σw² in each bin. A plain array has no axis, and its variances are unknown.

    Several axes are laid out in one column. `grid` is the shape of a plain array that had several. `tallied` are the
    labels that `value_counts` counted, which may be categories even if they are numbers.
    """

    values: Array
    variances: Array | None = None
    axis: Axis | None = None
    grid: tuple[int, ...] | None = None
    tallied: Categories | None = None
    plain: bool = False  # an array that has an axis only through its labels

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.grid or self.values.shape) if self.axis is None else tuple(map(len, each_axis(self.axis)))

    @property
    def was_filled(self) -> bool:
        """Whether it is a histogram object, which knows how it was filled."""
        return self.axis is not None and not self.plain

    def along(self, axis: Axis | None, name: str) -> Contents:
        """The same in the bins of `axis`, or an error if they are other bins."""
        own = self.tallied if self.tallied and isinstance(axis, Categories) else self.axis
        if axis is None or own is None:
            return self
        variances = None if self.variances is None else axis.take(self.variances, own, name)
        return Contents(axis.take(self.values, own, name), variances, axis, plain=self.plain)


def fullest_axis(contents: Iterable[Contents]) -> Axis | None:
    """The first of the longest axes, against which the others are matched."""
    return max((each.axis for each in contents if each.axis is not None), key=len, default=None)


def is_series(given: Any) -> bool:
    return hasattr(given, "sort_index") and np.ndim(given) == 1


def read_contents(given: Any, name: str) -> Contents:
    """An array, a pandas Series, or a hist, boost-histogram or uproot histogram."""
    if isinstance(given, Contents):
        return given
    if is_series(given):
        return _read_series(given, name)
    if not hasattr(given, "axes") or not hasattr(given, "variances"):
        if isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) == 1:
            raise ValueError(f"{name} holds two arrays, as np.histogram gives. Pass the first, with the contents.")
        if sum(size > 1 for size in getattr(given, "shape", None) or np.array(given, dtype=object).shape) > 1:
            return Contents(frozen(as_column(np.ravel(given), name, per="bin")), grid=np.shape(given))
        return Contents(frozen(as_column(np.full(1, given) if np.isscalar(given) else given, name, per="bin")))
    if given.kind != "COUNT":
        raise ValueError(
            f"{name} holds the mean of a quantity in each bin, as a TProfile or a mean storage does. "
            "Give a histogram that counts events."
        )
    values, variances = np.asarray(given.values(flow=True), dtype=float), given.variances(flow=True)
    if not _keeps_variances(given) and (values != np.abs(np.round(values))).any():
        variances = None  # the libraries would report the contents, as if these were counts
    others = [tuple(other for other in range(values.ndim) if other != index) for index in range(values.ndim)]
    axes, starts = zip(
        *(_read_axis(axis, np.abs(values).sum(axis=rest), name) for axis, rest in zip(given.axes, others, strict=True)),
        strict=True,
    )

    def without_flow(cells: Array) -> Array:
        for index, own in enumerate(starts):
            cells = np.add.reduceat(cells, own, axis=index)
        return frozen(as_column(cells.ravel(), name, per="bin"))

    # ROOT calls every histogram's axes xaxis and yaxis, which says nothing of what they hold.
    names = tuple("" if hasattr(each, "member") else getattr(each, "name", "") for each in given.axes)
    axis = axes[0] if len(axes) == 1 else Axes(axes, names)
    return Contents(without_flow(values), None if variances is None else without_flow(np.asarray(variances)), axis)


def _read_series(series: Any, name: str) -> Contents:
    """Text labels are categories. `value_counts` puts the fullest bin first, and leaves out what it never met."""
    keys = [each if isinstance(each, tuple) else (each,) for each in series.index]  # a groupby may have several
    has_names = any(isinstance(part, str) for key in keys for part in key)
    is_tally = series.name in ("count", "proportion") and type(series.index).__name__ != "RangeIndex"
    if is_tally and not has_names and not series.index.is_monotonic_increasing:
        raise ValueError(
            f"{name} has its bins out of order: {listed(map(str, series.index), 5)}. If it is from value_counts(), "
            "add .sort_index(). To keep this order, add .to_numpy()."
        )
    values = frozen(as_column(series, name, per="bin"))
    labels = Categories(tuple(", ".join(map(str, key)) for key in keys), is_tally)
    return Contents(values, axis=labels if has_names else None, tallied=labels if is_tally else None, plain=True)


def observed_counts(
    given: Any, axis: Axis | None, shape: tuple[int, ...], name: str = "The observed histogram"
) -> Array:
    """The events in each bin. Only an array may hold fractions, as Asimov data do."""
    contents = read_contents(given, name).along(axis, name.lower())
    if contents.tallied and contents.axis:
        raise ValueError(
            f"{name} has the categories {listed(contents.tallied.names)}, but the model's bins have no names. "
            "Label the model's yields too, or pass the counts as an array in their order."
        )
    values, variances = contents.values, contents.variances
    if contents.shape != shape:
        own, found = (" × ".join(map(str, each)) for each in (shape, contents.shape))
        raise ValueError(f"The model has {own} bins, but {found} counts were observed.")
    # Contents that were set by hand leave the variances at 0.
    counted = variances is not None and (np.allclose(variances, values, rtol=10 * ROUNDING) or not variances.any())
    if contents.was_filled and not (counted and np.allclose(values, np.round(values), rtol=ROUNDING)):
        raise ValueError(
            f"{name} was filled with weights, or scaled, but each observed event counts once. Fill it without "
            "weights. For expected counts in place of data, pass its values as an array."
        )
    return as_counts(values, "Each observed count", whole=False)


def _keeps_variances(histogram: Any) -> bool:
    """Whether it is a TH1 with Sumw2, or has Weight storage."""
    return histogram.weighted if hasattr(histogram, "weighted") else histogram.view().dtype.names is not None


def _read_axis(axis: Any, values: Array, name: str) -> tuple[Edges | Categories, Array]:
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
