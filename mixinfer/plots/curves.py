"""Likelihood curves."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from mixinfer.plots.style import AXIS_LABELS, COLOURS, GUIDE, axes, line_style, plain, typeset
from mixinfer.results.curve import Curve
from mixinfer.results.posterior import Posterior
from mixinfer.results.summary import limit

_CURVE = "mixinfer-curve"


def plot_curves(
    curves: Mapping[Any, Curve] | Sequence[Curve],
    ax: Axes | None = None,
    *,
    log: bool = False,
    support: float | None = 8,
    **line: Any,
) -> Axes:
    """Draw curves relative to their peaks, in the parameter of the first.

    Parameters
    ----------
    curves
        A list, or a dictionary whose keys are the legend's labels.
    ax
        The Matplotlib axes to draw on; new ones by default.
    log
        Show log L down to 8 below the peak, instead of L.
    support
        Mark the level of this support interval; None for no mark.
    line
        Passed to matplotlib's ``plot``.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    labelled = list(curves.items()) if isinstance(curves, Mapping) else [(None, curve) for curve in curves]
    if not labelled:
        raise ValueError("There are no curves to plot.")
    ax = axes(ax)
    drawn = [each for each in ax.lines if (each.get_gid() or "").startswith(_CURVE)]
    parameter = str(drawn[0].get_gid()).split(":")[1] if drawn else labelled[0][1].parameter
    labelled = [(label, curve.to(parameter)) for label, curve in labelled]
    ranges = np.array([_visible_range(curve, 8 if log else 6) for _, curve in labelled] + [ax.get_xlim()] * bool(drawn))
    for index, (label, curve) in enumerate(labelled, len(drawn)):
        # Each line runs as far as it is known, so that a wider curve drawn later does not leave it short.
        ends = np.clip([ranges.min(), ranges.max()], *curve.table.bounds)
        far = np.linspace(*_visible_range(curve, 30), 300)
        grid = np.unique(np.concatenate([np.linspace(ends[0], ends[1], 500), far]))
        grid = grid[curve.table.covers(grid)]
        heights = curve.log_ratio(grid, reference=curve.peak)
        style: dict[str, Any] = line_style(index) | {
            "label": label and typeset(str(label)),
            "gid": f"{_CURVE}:{parameter}:{index}",
        }
        ax.plot(grid, heights if log else np.exp(heights), **style | normalize_kwargs(line, Line2D))
    if support and not drawn:
        level = -math.log(support) if log else 1 / support
        ax.axhline(level, **GUIDE)
        # Outside the axes, where no legend can cover it.
        ax.annotate(
            f"1/{support:g}", (1, level), (3, 0), ("axes fraction", "data"), "offset points", va="center", color="0.35"
        )
    ax.set(xlim=(ranges.min(), ranges.max()), ylim=(-8, 0.5) if log else (0, 1.06))
    ax.set_xlabel(AXIS_LABELS.get(parameter, plain(parameter)))
    kinds = {curve.method == "profile" for _, curve in labelled}
    kind = (
        "Marginal likelihood"
        if kinds == {False}
        else "Profile likelihood"
        if kinds == {True} and not drawn
        else "Likelihood"
    )
    ax.set_ylabel(kind + (r", $\log(L / L_\mathrm{max})$" if log else r", $L / L_\mathrm{max}$"))
    if any(label for label, _ in labelled):
        ax.legend(frameon=False)
    return ax


def plot_posterior(posterior: Posterior, ax: Axes | None, level: float) -> Axes:
    ax, (low, upper, high) = axes(ax), posterior.quantile([1e-4, level, max(0.997, level)])
    grid = np.unique(np.append(np.linspace(low, high, 500), upper))
    density = posterior.pdf(grid)
    ax.plot(grid, density, label=plain(f"Prior: {posterior.prior}"), **line_style(0))
    label = " ".join(limit(level, upper))
    ax.fill_between(grid, density, where=grid <= upper, color=COLOURS[0], alpha=0.2, linewidth=0, label=label)
    ax.set(xlabel=AXIS_LABELS.get(posterior.parameter, plain(posterior.parameter)), ylabel="Posterior density")
    # A prior may be infinite at 0.
    ax.set(xlim=(0 if 0 <= low < high / 4 else low, high), ylim=(0, 1.3 * density[5:].max()))
    ax.legend(frameon=False, loc="upper right")
    return ax


def _visible_range(curve: Curve, depth: float) -> tuple[float, float]:
    low, high = curve.support_interval(math.exp(depth))
    # A slow tail must not squeeze the peak into a corner.
    near_low, near_high = np.clip(curve.support_interval(3), curve.table.nodes[0], curve.table.nodes[-1])
    reach = depth * 0.7 * (near_high - near_low)
    low, high = max(low, near_low - reach), min(high, near_high + reach)
    return (0.0 if curve.table.bounds[0] == 0 and low < high / 4 else low), high
