"""A simulator's setting: how well each value fits, and what each would say of the signal."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from mixinfer.plots.style import COLOURS, GUIDE, axes, line_style, plain
from mixinfer.results.curve import Curve
from mixinfer.results.record import MEANINGS
from mixinfer.support import display
from mixinfer.support.validation import Array


def plot_setting_fit(
    name: str,
    grid: Array,
    log_likelihood: Array,
    nominal: float,
    interval: tuple[float, float],
    ax: Axes | None = None,
) -> Axes:
    """The setting's log-likelihood, down to the nominal value's at least, with its 68% interval."""
    ax = axes(ax)
    ax.plot(grid, log_likelihood, **line_style(0))
    ax.axvspan(*interval, color=COLOURS[0], alpha=0.15, linewidth=0, label="68% interval")
    ax.axvline(nominal, label="nominal", **GUIDE)
    depth = max(10, -1.3 * np.interp(nominal, grid, log_likelihood))
    ax.set(xlabel=plain(name), ylabel=r"$\log\,L\,/\,L_\mathrm{max}$")
    ax.set(xlim=(grid[0], grid[-1]), ylim=(-depth, 0.08 * depth))
    ax.legend(frameon=False)
    return ax


def plot_signal_by_setting(
    name: str,
    assumed: Mapping[float, Curve],
    integrated: Curve,
    best: float,
    level: float,
    ax: Axes | None = None,
) -> Axes:
    """The signal's shortest flat-prior interval at each assumed setting, over the band for the setting unknown."""
    ax = axes(ax)
    band = integrated.posterior().interval(level, shortest=True)
    ax.axhspan(*band, color=COLOURS[1], alpha=0.2, linewidth=0, label="setting integrated out")
    lows, highs = np.transpose([curve.posterior().interval(level, shortest=True) for curve in assumed.values()])
    ax.vlines(list(assumed), lows, highs, color=COLOURS[0])
    peaks = [curve.peak for curve in assumed.values()]
    ax.plot(list(assumed), peaks, "o", color=COLOURS[0], clip_on=False, label="setting assumed")
    ax.axvline(best, label="best-fitting setting", **GUIDE)
    meaning = MEANINGS[integrated.parameter].capitalize()
    ax.set(xlabel=f"Assumed {plain(name)}", ylabel=meaning, ylim=(0, 1.45 * max(highs.max(), band[1])))
    ax.legend(frameon=False, loc="upper left", title=f"{display.percent(level)} credible, flat prior", alignment="left")
    return ax
