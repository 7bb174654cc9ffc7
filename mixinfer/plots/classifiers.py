"""How a classifier was tuned, and whether its odds can be trusted."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mixinfer.classifiers.calibration import Calibration
from mixinfer.classifiers.tuning import Trial
from mixinfer.plots.style import COLOURS, GUIDE, axes, line_style

_STAGES = {"grid": ("s", "Grid"), "metric": ("^", "Learned metric"), "simplex": ("o", "Simplex")}


def plot_tuning(history: Sequence[Trial], *, ax: Axes | None = None) -> Axes:
    """The KL distance of each fit, in the order of the search, with the number of centres along the top."""
    if not history:
        raise ValueError("There is no search to plot: the classifier had too few events to tune on.")
    ax = axes(ax)
    number = np.arange(1, len(history) + 1)
    distance = np.array([trial.kl for trial in history])
    for colour, (stage, (marker, label)) in zip(COLOURS, _STAGES.items(), strict=False):
        mine = np.array([trial.stage == stage for trial in history])
        if mine.any():
            ax.plot(number[mine], distance[mine], marker, color=colour, markersize=4.5, label=label)
    ax.step(number, np.minimum.accumulate(distance), where="post", label="Best so far", **line_style(3))
    best = history[int(distance.argmin())]
    label = f"Chosen: λ = {best.penalty:.2g}, σ = {best.sigma:.2g}"
    ax.plot(distance.argmin() + 1, best.kl, "ko", markersize=11, fillstyle="none", label=label)
    middles, end = {}, 0.5
    for size, trials in groupby(trial.n_centres for trial in history):
        start, end = end, end + len(list(trials))
        middles[(start + end) / 2] = str(size)
        ax.axvline(end, **GUIDE)
    ax.set(xlim=(0.5, end), xlabel="Fit", ylabel="KL distance of the tuning events")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.tick_params(top=False)
    top = ax.secondary_xaxis("top")
    top.set_xticks(list(middles), list(middles.values()))
    top.tick_params(length=0)
    top.set_xlabel("Centres")
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.35 * (high - low))  # room for the legend
    ax.legend(loc="upper center", ncols=2, framealpha=1, edgecolor="none")
    return ax


def plot_calibration(calibration: Calibration, *, ax: Axes | None = None) -> Axes:
    """Observed against predicted log-odds, with the test events' standard errors."""
    ax = axes(ax)
    centre = calibration.predicted.mean()
    ax.axline((centre, centre), slope=1, label="Perfect calibration", **GUIDE)
    points = calibration.predicted, calibration.observed, calibration.error
    ax.errorbar(*points, fmt="o", markersize=4, color=COLOURS[0], label="Test events")
    ax.set(xlabel="Predicted log(signal / background)", ylabel="Observed log(signal / background)")
    ax.legend(frameon=False)
    return ax
