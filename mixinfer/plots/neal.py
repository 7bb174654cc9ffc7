"""The five figures of Neal's notes, from :func:`mixinfer.neal_experiment`."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import logit

from mixinfer.plots.studies import signal_axis
from mixinfer.plots.style import COLOURS, FIGURE_SIZE, GUIDE, axes, line_style
from mixinfer.studies.comparison import Comparison
from mixinfer.studies.neal import BINS, CUT, NealExperiment

SHOWN = 30  # experiments in Figures 3 and 4
_FEWEST_PASSING = 10  # background events, below which s/√b is only noise
_BLUE, _RED, _GREEN = range(3)  # Neal's colours, in the palette
_APART_IN_GREY = {_BLUE: COLOURS[6], _GREEN: COLOURS[2], _RED: "black"}


def plot_neal_figure(experiment: NealExperiment, number: int, figure: Figure | None = None) -> Figure:
    """Draw Figure 1, 2, 3, 4 or 5 on an empty figure, by default a new one."""
    if number not in range(1, 6):
        raise ValueError(f"Neal's notes have Figures 1 to 5, not {number!r}.")
    panels = 1 if number in (1, 5) else 2
    if figure is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=(FIGURE_SIZE[0], FIGURE_SIZE[1] + 2.8 * (panels - 1)), layout="constrained")
    each = [axes(ax) for ax in figure.subplots(panels, squeeze=False)[:, 0]]
    if number in (3, 4):
        _likelihoods(experiment.null if number == 3 else experiment.alternative, experiment.f, *each)
    else:
        drawers: dict[int, Any] = {1: _logits, 2: _thresholds, 5: _ratios}
        drawers[number](experiment, *each)
    return figure


def _logits(experiment: NealExperiment, ax: Axes) -> None:
    logits = [logit(np.clip(each, 1e-7, 1 - 1e-7)) for each in (experiment.signal, experiment.background)]
    edges = np.histogram_bin_edges(np.concatenate(logits), 80)
    for index, (label, values) in enumerate(zip(("Signal", "Background"), logits, strict=True)):
        ax.stairs(np.histogram(values, edges)[0], edges, label=label, **line_style(index))
    ax.set(xlabel="Logit of the predicted probability", ylabel="Events", ylim=(0, 1.2 * ax.get_ylim()[1]))
    ax.locator_params(axis="x", nbins=6)
    ax.legend(frameon=False, ncols=2)


def _thresholds(experiment: NealExperiment, top: Axes, bottom: Axes) -> None:
    signal, background = np.sort(experiment.signal), np.sort(experiment.background)
    usable = background[: max(len(background) - _FEWEST_PASSING + 1, 1)]
    thresholds = np.append(
        usable[np.unique(len(usable) - np.geomspace(1, len(usable), 1500).astype(int))], experiment.cut
    )
    kept, passed = (1 - np.searchsorted(each, thresholds) / len(each) for each in (signal, background))
    merit = kept / np.sqrt(np.maximum(passed, 1 / len(background)))
    for ax, x, y in ((top, thresholds, merit), (bottom, passed, kept)):
        ax.plot(x[:-1], y[:-1], **line_style(0))
        ax.plot(x[-1], y[-1], "o", color=COLOURS[_RED], label=f"Cut at {experiment.cut:g}")
        ax.legend(frameon=False, loc="upper left")
    top.set(xlabel="Threshold on the probability", xlim=(0, 1), ylim=(0, None))
    top.set_ylabel("Signal share / √(background share)")
    bottom.set(xlabel="Share of background that passes", ylabel="Share of signal that passes")
    bottom.set(xscale="log", xlim=(None, 1), ylim=(0, 1.02))


def _likelihoods(comparison: Comparison, f: float, top: Axes, bottom: Axes) -> None:
    grid = np.linspace(0, min(2 * f, 1), 81)
    cut, bins = (comparison[name].head(SHOWN) for name in (CUT, BINS))
    ratios = cut.log_ratio(grid), bins.log_ratio(grid)
    lines = [
        (top, ratios[0], _BLUE, CUT),
        (top, ratios[1], _GREEN, BINS),
        (top, ratios[1] - ratios[0], _RED, "Difference"),
        (bottom, cut.score(grid), _BLUE, CUT),
        (bottom, bins.score(grid), _GREEN, BINS),
    ]
    for ax, values, index, label in lines:
        style: dict[str, Any] = line_style(index) | {"linewidth": 0.7, "color": _APART_IN_GREY[index]}
        ax.plot(grid, values.T, **style)[0].set_label(label)
    for ax, label in ((top, r"$\log L(f) / L(0)$"), (bottom, r"Score function, $d \log L / df$")):
        signal_axis(ax, cut, grid[-1])
        ax.set_ylabel(label)
        ax.legend(frameon=False)
    top.set_title(f"The first {len(cut)} experiments at $f$ = {cut.truth:g}")


def _ratios(experiment: NealExperiment, ax: Axes) -> None:
    cut, bins = experiment.error_rates[CUT], experiment.error_rates[BINS]
    ax.plot(cut.null, bins.null, "o", color="black", markersize=2.5, label="$f$ = 0")
    ax.plot(
        cut.alternative,
        bins.alternative,
        "+",
        color=COLOURS[_RED],
        markersize=4,
        label=f"$f$ = {experiment.f:g}",
    )
    # Counts tie, so the line goes between the last column that is accepted and the first that is not.
    columns = np.concatenate([cut.null, cut.alternative])
    ax.axvline((cut.threshold + columns[columns > cut.threshold + 1e-6].min(initial=columns.max())) / 2, **GUIDE)
    ax.axhline(bins.threshold, **GUIDE)
    ratio = rf"$\log L({experiment.f:g}) / L(0)$"
    ax.set(xlabel=f"One cut: {ratio}", ylabel=f"{experiment.null[BINS].counts.shape[1]} bins: {ratio}")
    ax.legend(frameon=False, loc="lower right")
