"""The figures of a report, each drawn only when it is asked for."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixinfer.plots import influence
from mixinfer.plots.curves import plot_curves
from mixinfer.plots.figures import drawn
from mixinfer.plots.style import FIGURE_SIZE, short
from mixinfer.plots.yields import spans_widely
from mixinfer.reporting import summary
from mixinfer.reporting.contents import ReportContents
from mixinfer.results.curve import Curve
from mixinfer.results.influence import MOST_CORRELATED, Variations, strongest_correlations
from mixinfer.results.yields import FittedYields

# So many names, cells and panels stay legible in one figure.
CHANNELS_IN_A_PLOT, MOST_CORRELATIONS = 20, 14
VARIATIONS_IN_A_PLOT, MOST_VARIATIONS = 6, 18  # more lines cannot be told apart, and each plot costs time
SLIGHT = 0.005  # a variation's largest relative change, below which it is drawn last
WIDTH = FIGURE_SIZE[0]


@dataclass(frozen=True)
class Plate:
    """A figure, with the `part` of the page that it belongs in."""

    part: str
    caption: str
    make: Callable[[], Figure]


def plot_quoted(curves: Mapping[str, Curve], ax: Axes | None = None, *, labelled: bool = True, **options: Any) -> Axes:
    """The first curve, which is the one to quote, in bold, and any others beside it."""
    (label, quoted), *others = curves.items()
    if not others:
        return plot_curves({label: quoted} if labelled else [quoted], ax, **options)
    bold: dict[str, Any] = {"linewidth": 2.6}
    thin: dict[str, Any] = {"linewidth": 1.3}
    ax = plot_curves({label: quoted}, ax, **bold | options)
    return plot_curves(dict(others), ax, **thin | options)


def plates(report: ReportContents) -> dict[str, Plate]:
    result, found = report.result, {}

    def add(name: str, part: str, caption: str, draw: Callable[[Axes], Any], height: float = FIGURE_SIZE[1]) -> None:
        found[name] = Plate(part, caption, partial(drawn, draw, (WIDTH, height)))

    caption = f"The {'expected ' * result['blind']}likelihood of {summary.described(result)}."
    caption += " No prior on the signal has entered it." + " The bold curve is quoted." * (len(report.curves) > 1)
    if report.curves:
        add("curves", "result", caption, partial(plot_quoted, report.curves, labelled=result["blind"]))
    for name, caption, draw, height in _yield_drawings(report):
        add(name, "yields", caption, draw, height)
    if check := report.check:
        if check.p_value is not None and (check.freedom > 0 or check.misfits):
            add("predictive", "check", "The data's distance from the model, among replicates.", check.plot_predictive)
        if check.pulls():
            add("nuisances", "pulls", "How far the data moved each parameter from its prior.", check.plot_nuisances)
        if check.nuisances:
            add("impacts", "pulls", "How much each parameter moves the result.", check.plot_impacts)
    if parts := report.error_parts:
        draw = partial(influence.plot_error_parts, parts, result["parameter"])
        add("error_parts", "errors", "The error of the signal, by its source.", draw)
    if report.fit and 2 < len(report.fit.names) <= MOST_CORRELATED:
        correlated, matrix = strongest_correlations(report.fit, MOST_CORRELATIONS)
        if correlated:
            draw = partial(influence.plot_correlations, correlated, matrix)
            add("correlations", "errors", "The strongest correlations at the best fit.", draw)
    if report.variations:
        names = _by_importance(report, report.variations)
        for start in range(0, min(len(names), MOST_VARIATIONS), VARIATIONS_IN_A_PLOT):
            own = names[start : start + VARIATIONS_IN_A_PLOT]
            caption = f"Variations {start + 1} to {start + len(own)} of {len(names)}, at ±1σ of their priors."
            make = partial(_variation_grid, report.variations, own)
            found[f"variations_{start // VARIATIONS_IN_A_PLOT + 1}"] = Plate("variations", caption, make)
    for section in report.sections:
        for name, (caption, draw) in section.drawings.items():
            add(name, section.title, caption, draw)
    return found


def _yield_drawings(report: ReportContents) -> Iterator[tuple[str, str, Callable[[Axes], Any], float]]:
    """Each channel's total, in as many plots as keep the names legible; then each channel that has several bins."""
    stages = {key: each for key, each in (("before", report.before), ("after", report.after)) if each is not None}
    if not stages:
        return
    first = next(iter(stages.values()))
    names = first.channel_names
    views: list[tuple[str, str, Sequence[str]]] = [("", "The events", names)]
    if len(names) > 1:
        runs = np.array_split(np.array(names), math.ceil(len(names) / CHANNELS_IN_A_PLOT))
        views = [(f"_channels_{k}", "Each channel's events", run.tolist()) for k, run in enumerate(runs, 1)]
        views += [
            (f"_{number}_{re.sub(r'[^A-Za-z0-9]+', '_', name)[:40]}", f"The events of {name}", [name])
            for number, name in enumerate(names, 1)
            if first.channels.count(name) > 1
        ]
    for suffix, subject, channels in views:
        drawn_first = first.by_channel() if len(channels) > 1 else first
        log = spans_widely(drawn_first.expected[np.isin(drawn_first.channels, channels)])  # one scale for both stages
        for key, yields in stages.items():
            stage = "fit" if key == "after" else "prediction"
            shown = yields.by_channel() if len(channels) > 1 else yields
            options = {
                "variable": report.variables.get(channels[0]),
                "stage": stage,
                "coloured_like": first,
                "log": log,
            }
            draw = partial(_titled, shown, channels, options, len(names) > 1)
            height = 4.4 + 0.05 * min(max(map(len, channels)), 26) * (len(channels) > 1)
            yield stage + suffix, f"{subject} {summary.stage(report.result, key)}.", draw, height


def _titled(yields: FittedYields, channels: Sequence[str], options: dict[str, Any], named: bool, ax: Axes) -> None:
    yields.plot(ax, channels=channels, **options)
    if named and len(channels) == 1:
        ax.set_title(short(channels[0], 60), fontsize="medium", loc="left")


def _by_importance(report: ReportContents, variations: Variations) -> list[str]:
    """By their impact, or when blind by their largest change. Slight ones, whose impacts are noise, come last."""
    sizes = {
        name: max(np.abs(variations.changes(name, signal=each)).max() for each in (False, True))
        for name in variations.sides
    }
    order = report.check.nuisances if report.check else sorted(sizes, key=lambda name: -sizes[name])
    return sorted((name for name in order if sizes.get(name, 0) > 1e-9), key=lambda name: sizes[name] < SLIGHT)


def _variation_grid(variations: Variations, names: Sequence[str]) -> Figure:
    columns, rows = min(len(names), 2), math.ceil(len(names) / 2)
    figure = Figure(figsize=(WIDTH, 0.9 + 1.5 * max(rows, 1.4)), layout="constrained")
    for index, name in enumerate(names):
        ax = variations.plot(name, figure.add_subplot(rows, columns, index + 1))
        ax.legend().remove()
        ax.set(
            ylabel=ax.get_ylabel() * (index % columns == 0), xlabel=ax.get_xlabel() * (index >= len(names) - columns)
        )
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False, fontsize="small")
    return figure
