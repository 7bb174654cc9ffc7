"""A scan's limits along one axis, and its exclusion contour in two."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from mixinfer.plots.style import COLOURS, GUIDE, SYMBOLS, WIDE, axes, plain, typeset
from mixinfer.results.contours import spans_a_plane, triangulated
from mixinfer.results.findings import all_valid
from mixinfer.results.scan import Scan
from mixinfer.results.scan_keys import coordinates
from mixinfer.results.scan_summary import NOT_DONE
from mixinfer.support.display import percent
from mixinfer.support.validation import Array

# The field's green and yellow, in shades that differ in grey too.
BANDS = {r"Expected $\pm 1\sigma$": ((2, 4), "#6FBF8B"), r"Expected $\pm 2\sigma$": ((1, 5), "#FCE791")}
OBSERVED: dict[str, Any] = {"color": "black", "linewidth": 1.8, "label": "Observed"}
MEDIAN: dict[str, Any] = {"color": "0.2", "linewidth": 1.3, "linestyle": "--", "label": "Expected"}
CROSS: dict[str, Any] = {"color": COLOURS[1], "linestyle": "", "zorder": 5, "clip_on": False}
FLAGS: dict[str, dict[str, Any]] = {
    "Not valid": CROSS | {"marker": "x"},
    "Failed": CROSS | {"marker": "X"},
    NOT_DONE: CROSS | {"marker": "+", "color": "0.55", "markersize": 4, "markeredgewidth": 0.7},
}
DOT: dict[str, Any] = {"marker": "o", "linestyle": "", "markersize": 2.5, "mew": 0.5, "color": "0.3", "clip_on": False}
STAMP: dict[str, Any] = {"color": COLOURS[1], "weight": "bold", "ha": "center", "va": "top", "zorder": 6}
STAMP["bbox"] = {"facecolor": "white", "edgecolor": COLOURS[1], "alpha": 0.85}
UNTESTED = "0.92"
Flagged = dict[str, list[Any]]  # the keys for each of the FLAGS


def plot_scan(scan: Scan, ax: Axes | None, level: float, prior: Any, cls: bool) -> Axes:
    kind = f"{percent(level)} {'CLs' if cls else 'credible'}"
    flagged = {
        "Not valid": [key for key, point in scan.points.items() if not all_valid(point.findings)],
        "Failed": list(scan.failures),
        NOT_DONE: list(scan.pending),
    }
    flagged = {label: keys for label, keys in flagged.items() if keys}
    if len(scan.labels) == 1:
        ax = _bands(scan, axes(ax), scan.limits(level, prior, cls=cls), kind, flagged)
    else:
        ax = _plane(scan, scan.positions(), axes(ax), level, prior, cls, kind, flagged)
    if scan.pending:
        size = len(scan.outcomes)
        ax.text(0.5, 0.97, f"Unfinished: {size - len(scan.pending)} of {size} points", transform=ax.transAxes, **STAMP)
    return ax


def _plane(
    scan: Scan, positions: Array, ax: Axes, level: float, prior: Any, cls: bool, kind: str, flagged: Flagged
) -> Axes:
    too_few = bool(scan.pending) and not spans_a_plane(positions)
    if scan.parameter == "mu":
        margins = scan.margins(level, prior, cls)
        handles = [] if too_few else _contours(ax, positions, margins)
        handles += _dots(ax, positions, margins[:, 3 if scan.blind else 0] > 0)
        ax.set_title(f"Excluded by the {'expected ' * scan.blind}{kind} limit", loc="left", fontsize="medium")
    elif too_few:
        handles = ax.plot(*positions.T, label="Done", **DOT)
    else:  # nothing is predicted, so nothing is excluded
        handles, limits = [], scan.limits(level, prior, cls=cls)[:, 3 if scan.blind else 0]
        _map(ax, positions, limits, f"{kind}{' expected' * scan.blind} limit on ${SYMBOLS[scan.parameter]}$")
    for label, keys in flagged.items():
        handles += ax.plot(*np.transpose(keys), label=label, **FLAGS[label])
    ax.set(xlabel=typeset(scan.labels[0]), ylabel=typeset(scan.labels[1]))
    if handles:
        ax.legend(handles=handles, frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _map(ax: Axes, positions: Array, limits: Array, label: str) -> None:
    if not (known := np.isfinite(limits)).any():
        raise ValueError("This scan has no finite limits of that kind to draw.")
    levels = np.geomspace(0.999 * limits[known].min(), 1.001 * limits[known].max(), 13)
    shades = ax.tricontourf(triangulated(positions[known]), limits[known], levels, norm=LogNorm())
    ax.figure.colorbar(shades, ax=ax, ticks=levels[::2], format="%.3g", label=label)


def _bands(scan: Scan, ax: Axes, limits: Array, kind: str, flagged: Flagged) -> Axes:
    every = list(scan.outcomes)
    place = {key: key if scan.numeric else index for index, key in enumerate(every)}
    x, sizes = (
        np.array([place[key] for key in scan], dtype=float),
        np.array([scan.cross_sections.get(k, 1) for k in scan]),
    )
    order = np.argsort(x)
    x, sizes, limits = x[order], sizes[order], np.where(np.isfinite(limits), limits * sizes[:, None], np.nan)[order]
    known, joined = ~np.isnan(limits).all(axis=0), scan.numeric and len(x) > 1
    handles: list[Any] = []

    def line(y: Array, **style: Any) -> None:
        if joined:
            handles.extend(ax.plot(x, y, **style))
        else:
            handles.append(
                ax.hlines(y, x - 0.4, x + 0.4, **{key: each for key, each in style.items() if "marker" not in key})
            )

    if known[0]:
        line(limits[:, 0], marker="o", markersize=3 * (len(x) <= 60), **OBSERVED)
    if known[3]:
        line(limits[:, 3], **MEDIAN)
        for depth, (label, ((low, high), colour)) in enumerate(BANDS.items()):
            style: dict[str, Any] = {"color": colour, "linewidth": 0, "label": label, "zorder": 0.9 - depth / 10}
            lower, upper = limits[:, low], limits[:, high]
            handles.append(
                ax.fill_between(x, lower, upper, **style) if joined else ax.bar(x, upper - lower, 0.8, lower, **style)
            )
    if scan.cross_sections:
        line(sizes, color=COLOURS[1], linewidth=1.5, linestyle="-.", label="Prediction")
    elif scan.parameter == "mu" and np.nanmin(limits, initial=np.inf) < 3 and np.nanmax(limits, initial=0) > 0.3:
        ax.axhline(1, **GUIDE)
    for label, keys in flagged.items():
        at = [place[key] for key in keys], [0.03] * len(keys)
        handles += ax.plot(*at, label=label, transform=ax.get_xaxis_transform(), **FLAGS[label])
    shown = np.append(limits[~np.isnan(limits)], sizes if scan.cross_sections else [])
    if len(shown) and shown.max() > WIDE * shown.min():
        ax.set_yscale("log")
    if not scan.numeric or len(every) == 1:
        ax.set_xticks(list(place.values()), [plain(str(*coordinates(key))) for key in place], rotation=30, ha="right")
    unit = f" [{typeset(scan.unit)}]" * bool(scan.unit)
    quantity = f"the cross-section{unit}" if scan.cross_sections else f"${SYMBOLS[scan.parameter]}$"
    ax.set(xlabel=typeset(scan.labels[0]), ylabel=f"{kind} limit on {quantity}")
    ax.use_sticky_edges = False
    ax.margins(x=0 if joined else 0.05)
    ax.legend(handles=handles, frameon=False, fontsize="small", loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
    return ax


def _contours(ax: Axes, positions: Array, margins: Array) -> list[Any]:
    # Grey, so that a contour is seen to end at the edge of the grid.
    paper, mesh = ax.get_facecolor(), triangulated(positions)
    ax.add_artist(Rectangle((0, 0), 1, 1, transform=ax.transAxes, facecolor=UNTESTED, zorder=0.1))
    ax.tricontourf(mesh, np.ones(len(positions)), [0, 2], colors=[paper], zorder=0.2)
    handles: list[Any] = []
    for column, style in ((0, OBSERVED), (3, MEDIAN)):
        if (known := ~np.isnan(margins[:, column])).any():
            lines = {f"{name}s": [style.get(name, "-")] for name in ("color", "linewidth", "linestyle")}
            ax.tricontour(triangulated(positions[known]), margins[known, column], [0.0], **lines)
            handles.append(Line2D([], [], **style))
    if (known := ~np.isnan(margins[:, 3])).any():
        mesh = triangulated(positions[known])
        # Each region that a weaker outcome still excludes is painted over that of a stronger one.
        (inner, (_, green)), (outer, (_, yellow)) = BANDS.items()
        for column, colour in ((1, yellow), (2, green), (4, yellow), (5, paper)):
            ax.tricontourf(mesh, margins[known, column], [0.0, 1e3], colors=[colour], zorder=0.5)
        handles += [Patch(color=green, label=inner), Patch(color=yellow, label=outer)]
    return [*handles, Patch(color=UNTESTED, label="No points")]


def _dots(ax: Axes, positions: Array, excluded: Array) -> list[Any]:
    kinds = (excluded, "0.3", "Excluded point"), (~excluded, "white", "Other point")
    return [
        ax.plot(*positions[some].T, label=label, markerfacecolor=fill, **DOT)[0]
        for some, fill, label in kinds
        if some.any()
    ]
