"""The plots of a model's check."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixinfer.plots.style import COLOURS, GUIDE, axes, name_rows, symbol
from mixinfer.support import display

if TYPE_CHECKING:
    from mixinfer.results.check import Check


# It lies over the bars, so that only their parts beyond it stand out.
NOISE: dict[str, Any] = {"color": "0.88", "alpha": 0.75, "linewidth": 0, "zorder": 1.5, "antialiased": False}


def _say(ax: Axes, text: str) -> Axes:
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center")
    ax.set_axis_off()
    return ax


def plot_predictive(result: Check, ax: Axes | None) -> Axes:
    ax = axes(ax)
    if result.p_value is None:
        return _say(ax, "The model leaves nothing to test")
    bulk = max(float(np.quantile(result.replicated, 0.999)), 1.0)
    shown = min(result.distance, 3 * bulk)
    ax.hist(np.minimum(result.replicated, bulk), 40, range=(0, bulk), color=COLOURS[6], label="Replicates")
    relation = "≤" if result.distance > result.replicated.max() else "="
    beyond = f" (off the scale, at {result.distance:.3g})" * (shown < result.distance)
    ax.axvline(shown, color=COLOURS[1], linewidth=1.8, label=f"Data{beyond}: p {relation} {result.p_value:.2g}")
    ax.set(xlabel="Squared distance from the model", ylabel="Replicated experiments")
    ax.set(xlim=(-0.02 * bulk, 1.05 * max(bulk, shown)), ylim=(0, 1.2 * ax.get_ylim()[1]))
    ax.legend(loc="upper right", edgecolor="none", framealpha=0.9)
    return ax


def _ranked_rows(ax: Axes, names: list[str], total: int, spare: float = 0) -> None:
    name_rows(ax, names, below=spare, fontsize="small")
    ax.axvline(0, **GUIDE)
    if total > len(names):
        ax.set_title(f"The first {len(names)} of {total}", fontsize="small", loc="right")


def plot_nuisances(result: Check, ax: Axes | None, most: int) -> Axes:
    ax, rows = axes(ax), result.pulls()
    if not rows:
        return _say(ax, "No nuisance parameter has a constraint")
    names, pulls, widths = zip(*rows[:most], strict=True)
    ax.axvspan(-2, 2, color="0.94", linewidth=0)
    ax.axvspan(-1, 1, color="0.85", linewidth=0)
    ax.errorbar(pulls, range(len(names)), xerr=widths, fmt="o", color="black", markersize=4)
    reach = max(2.6, 1.1 * (np.abs(pulls) + widths).max())
    ax.set(xlim=(-reach, reach), xlabel="Pull ± width, in prior sds")
    _ranked_rows(ax, list(names), len(rows))
    return ax


def plot_impacts(result: Check, ax: Axes | None, on: str | None, most: int) -> Axes:
    on = on or ("peak" if result.upper_limit is None else "limit")
    impacts, levels, ax = result.impacts(on), result.impact_noise(on), axes(ax)
    if not result.nuisances:
        return _say(ax, "The model has no nuisance parameters")
    names = list(impacts)[:most]
    down, up = np.array([impacts[name] for name in names]).T
    rows, single = np.arange(len(names)), np.array([name in result.nuisances for name in names])
    noise = np.array([levels[name] for name in names])
    ax.barh(rows, 2 * noise, 1.0, -noise, label="Numerical noise", **NOISE)
    for chosen, offset, length, start, colour, label in (
        (single, -0.19, up, 0 * up, COLOURS[0], "One posterior sd up"),
        (single, 0.19, down, 0 * up, COLOURS[5], "One down"),
        (~single, 0, up - down, down, "0.45", "In quadrature"),
    ):
        if chosen.any():
            ax.barh(rows[chosen] + offset, length[chosen], 0.38, start[chosen], color=colour, label=label)
    what = "peak of" if on == "peak" else f"{display.percent(result.level)} limit on"
    reach = 1.1 * np.abs([down, up, noise]).max() or 1.0
    ax.set(xlim=(-reach, reach), xlabel=f"Change in the {what} {symbol(result.parameter)}")
    _ranked_rows(ax, names, len(impacts), spare=0.25 * len(names))
    ax.locator_params(axis="x", nbins=3, symmetric=True)
    ax.legend(edgecolor="none", framealpha=1, ncols=2, fontsize="small", loc="lower center", columnspacing=1)
    return ax


def plot_check(result: Check, figure: Figure | None = None) -> Figure:
    if figure is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(layout="constrained")
    figure.set_size_inches(11.5, 8.5)
    # Subfigures, so that long names in one plot do not squeeze its neighbours.
    panels = [each.subplots() for each in np.ravel(figure.subfigures(2, 2))]  # type: ignore[arg-type]
    plots: tuple[Any, ...] = (result.plot_fit, result.plot_predictive, result.plot_nuisances, result.plot_impacts)
    for plot, ax in zip(plots, panels, strict=True):
        plot(ax)
    return figure
