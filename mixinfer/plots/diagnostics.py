"""The plots of a model's check."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation, blended_transform_factory
from scipy.special import xlogy

from mixinfer.plots.style import COLOURS, GUIDE, SYMBOLS, axes, name_rows, plain
from mixinfer.support import display
from mixinfer.support.validation import Array

if TYPE_CHECKING:
    from mixinfer.results.check import Check, FittedYields

BACKGROUND_COLOURS = ("#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#0072B2", "#F0E442", "#999999")
MOST_LABELS = 12


def _residuals(observed: Array, expected: Array) -> Array:
    """Signed roots of the Poisson deviance, which are close to standard normal even for few events."""
    expected = np.maximum(expected, 1e-100)
    deviance = 2 * (xlogy(observed, observed / expected) - observed + expected)
    return np.sign(observed - expected) * np.sqrt(np.maximum(deviance, 0))


def _stack(fit: FittedYields, ax: Axes, edges: Array) -> None:
    """The smallest background lowest, where a logarithmic scale shows it, and the signal on top."""
    names = sorted(fit.components, key=lambda name: (name in fit.signals, fit.components[name].sum()))
    backgrounds = [name for name in names[::-1] if name not in fit.signals]
    below = np.zeros(len(fit.bins))
    for name in names:
        colour = (
            COLOURS[1] if name in fit.signals else BACKGROUND_COLOURS[backgrounds.index(name) % len(BACKGROUND_COLOURS)]
        )
        above = below + fit.components[name]
        ax.stairs(above, edges, baseline=below, fill=True, color=colour, label=plain(name).lstrip("_"))
        below = above


def _label_bins(fit: FittedYields, ax: Axes, lower: Axes) -> None:
    firsts = [index for index, name in enumerate(fit.channels) if index == 0 or name != fit.channels[index - 1]]
    if len(firsts) == 1:
        step = math.ceil(len(fit.bins) / MOST_LABELS)
        ticks, labels = np.arange(len(fit.bins))[::step], fit.bins[::step]
    else:
        ticks = (np.array(firsts) + np.array([*firsts[1:], len(fit.bins)]) - 1) / 2
        labels = tuple(fit.channels[first] for first in firsts)
        for first in firsts[1:]:
            ax.axvline(first - 0.5, **GUIDE)
            lower.axvline(first - 0.5, **GUIDE)
    slanted: dict[str, Any] = {"rotation": 35, "ha": "right"} if max(map(len, labels)) * len(labels) > 55 else {}
    lower.set_xticks(ticks, [plain(label) for label in labels], fontsize="small", **slanted)
    lower.set_xlabel("Bin" if len(firsts) == 1 else "Channel")
    ax.tick_params(labelbottom=False)


def plot_fit(fit: FittedYields, ax: Axes | None, log: bool | None) -> Axes:
    ax, expected = axes(ax), fit.expected
    centres, edges = np.arange(len(expected)), np.arange(len(expected) + 1) - 0.5
    _stack(fit, ax, edges)
    band: dict[str, Any] = {
        "fill": True,
        "facecolor": "none",
        "edgecolor": "0.25",
        "hatch": "/////",
        "linewidth": 0,
    }
    ax.stairs(fit.band[1], edges, baseline=fit.band[0], label="68% of the fit", **band)
    ax.errorbar(centres, fit.observed, np.sqrt(fit.observed), fmt="o", color="black", markersize=3.5, label="Data")
    top = max((fit.observed + np.sqrt(fit.observed)).max(), fit.band.max(), 1e-3)
    least = expected[expected > 0].min(initial=top)
    room = 1.1 + 0.15 * math.ceil((len(fit.components) + 2) / 3)  # for the legend
    if top > 50 * least if log is None else log:
        bottom = max(least / 5, top * 1e-9)
        ax.set(yscale="log", ylim=(bottom, bottom * (top / bottom) ** room))
        empty = centres[fit.observed == 0]  # which a logarithmic axis cannot show
        ax.plot(empty, np.full(len(empty), bottom), "v", color="black", markersize=6, clip_on=False, zorder=3)
    else:
        ax.set_ylim(0, top * room)
    ax.set(xlim=(edges[0], edges[-1]), ylabel="Events")
    ax.legend(frameon=False, ncols=3, fontsize="small", loc="upper center", columnspacing=1)
    # Its height is in inches: one that followed the upper plot's would keep the layout from settling.
    inches = ax.figure.dpi_scale_trans + ScaledTranslation(0, 0, ax.transAxes)  # type: ignore[arg-type]
    lower = axes(
        ax.inset_axes((0, -0.78, 1, 0.7), transform=blended_transform_factory(ax.transAxes, inches), sharex=ax)
    )
    residuals = _residuals(fit.observed, expected)
    reach = max(3.0, 1.2 * np.abs(residuals).max())
    lower.axhspan(-1, 1, color="0.9", linewidth=0)
    lower.axhline(0, **GUIDE)
    lower.plot(centres, residuals, "o", color="black", markersize=3.5)
    lower.set(ylim=(-reach, reach), ylabel="Residual (σ)")
    _label_bins(fit, ax, lower)
    return ax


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
    ax = axes(ax)
    rows = [
        (each.name, each.pull, each.width) for each in result.nuisances.values() if each.pull is not None and each.width
    ]
    if not rows:
        return _say(ax, "No nuisance parameter has a constraint")
    # By the divergence of a normal posterior from its prior, which counts both a pull and a narrowing.
    rows.sort(key=lambda row: 2 * math.log(row[2]) - row[1] ** 2 - row[2] ** 2)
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
    impacts, ax = result.impacts(on), axes(ax)
    if not result.nuisances:
        return _say(ax, "The model has no nuisance parameters")
    names = list(impacts)[:most]
    down, up = np.array([impacts[name] for name in names]).T
    rows, single = np.arange(len(names)), np.array([name in result.nuisances for name in names])
    for chosen, offset, length, start, colour, label in (
        (single, -0.19, up, 0 * up, COLOURS[0], "One posterior sd up"),
        (single, 0.19, down, 0 * up, COLOURS[5], "One down"),
        (~single, 0, up - down, down, "0.75", "In quadrature"),
    ):
        if chosen.any():
            ax.barh(rows[chosen] + offset, length[chosen], 0.38, start[chosen], color=colour, label=label)
    what = "peak of" if on == "peak" else f"{display.percent(result.level)} limit on"
    reach = 1.1 * np.abs([down, up]).max() or 1.0
    ax.set(xlim=(-reach, reach), xlabel=f"Change in the {what} ${SYMBOLS[result.parameter]}$")
    _ranked_rows(ax, names, len(impacts), spare=0.2 * len(names))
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
