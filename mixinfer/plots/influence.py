"""What the parameters do: variations, correlations, and the parts of the signal's error."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from mixinfer.plots.style import COLOURS, GUIDE, axes, name_rows, short, symbol
from mixinfer.plots.yields import mark_channels
from mixinfer.results.influence import ALL_NUISANCES, DATA, TOTAL, WEAKEST_CORRELATION, Variations
from mixinfer.support.validation import Array

NEXT_TO_NO_SIGNAL = 0.02  # of its fullest bin; the large relative changes of less would set the scale
MOST_NAMED = 4  # channels whose names fit under a small plot


def plot_variation(variations: Variations, name: str, ax: Axes | None) -> Axes:
    ax, first_cells = axes(ax), np.unique(variations.places, return_index=True)[1]
    edges = np.arange(len(first_cells) + 1) - 0.5
    for signal, dashes in ((False, "-"), (True, ":")):
        changes = 100 * variations.changes(name, signal=signal)
        if signal:
            yields = np.bincount(variations.places, np.abs(variations.nominal) * variations.signal)
            changes[:, yields < NEXT_TO_NO_SIGNAL * yields.max()] = np.nan
        for side, word, colour in zip(changes, ("down", "up"), (COLOURS[5], COLOURS[0]), strict=True):
            label = f"{'Signal' if signal else 'Background'} {word}"
            ax.stairs(side, edges, baseline=None, color=colour, linestyle=dashes, linewidth=1.4, label=label)
    channels = variations.channels[first_cells].tolist()
    firsts = mark_channels(channels, ax)
    ax.axhline(0, **GUIDE)
    ax.set(xlim=edges[[0, -1]], xlabel="Bin" + ", over all channels" * (len(firsts) > 1), ylabel="Change (%)")
    if 1 < len(firsts) <= MOST_NAMED:
        names = [short(channels[first], 36 // len(firsts)) for first in firsts]
        ax.set_xticks((edges[firsts] + edges[[*firsts[1:], -1]]) / 2, names, fontsize="small")
    else:
        ax.locator_params(axis="x", integer=True, nbins=5)
    ax.locator_params(axis="y", nbins=4)
    ax.set_title(short(name, 32), fontsize="small")
    ax.legend(frameon=False, fontsize="small", ncols=2)
    return ax


def plot_correlations(names: Sequence[str], matrix: Array, ax: Axes | None) -> Axes:
    ax, numbers = axes(ax), range(1, len(names) + 1)
    ax.pcolormesh(*[np.arange(len(names) + 1) - 0.5] * 2, matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    for (row, column), value in np.ndenumerate(matrix):
        if abs(value) >= WEAKEST_CORRELATION and row != column:
            colour = "white" if abs(value) > 0.6 else "black"
            ax.text(column, row, f"{100 * value:.0f}", ha="center", va="center", color=colour, fontsize="x-small")
    name_rows(ax, [f"{name} ({number})" for name, number in zip(names, numbers, strict=True)], fontsize="small")
    ax.set_xticks(range(len(names)), map(str, numbers), fontsize="small")
    ax.set(xlabel="Correlation (%)", ylim=(len(names) - 0.5, -0.5))
    ax.tick_params(length=0)
    return ax


def plot_error_parts(parts: Mapping[str, float], parameter: str, ax: Axes | None) -> Axes:
    ax = axes(ax)
    colours = ["0.45" if name in (TOTAL, DATA, ALL_NUISANCES) else COLOURS[0] for name in parts]
    ax.barh(range(len(parts)), list(parts.values()), 0.65, color=colours)
    name_rows(ax, list(parts), fontsize="small")
    ax.set_xlabel(f"Error of {symbol(parameter)}")
    return ax
