"""The data over the stacked samples."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation, blended_transform_factory
from scipy.special import gammaincinv, ndtr

from mixinfer.plots.style import COLOURS, GUIDE, WIDE, axes, short, typeset
from mixinfer.results.yields import FittedYields
from mixinfer.support.validation import Array, one_of

BACKGROUND_COLOURS = ("#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#0072B2", "#F0E442", "#BBBBBB")
SIGNAL_COLOURS = (COLOURS[1], "#882255", "#661100")
MOST_LABELS, MOST_CHANNEL_LABELS = 12, 26
BAND: dict[str, Any] = {"fill": True, "facecolor": "none", "edgecolor": "0.25", "hatch": "/////", "linewidth": 0}
POINTS: dict[str, Any] = {"fmt": "o", "color": "black", "markersize": 3.5, "linewidth": 1}
WITHOUT_SIGNAL: dict[str, Any] = {"color": COLOURS[1], "linestyle": "--", "linewidth": 1.2, "label": "Without signal"}
VISIBLE_SIGNAL = 0.02  # as a share of a bin; the line for less would lie on that at 1


def _layers(yields: FittedYields, like: FittedYields) -> list[tuple[str, str, Array]]:
    """From the bottom: the smallest background, where a logarithmic scale shows it, up to the signal.

    The samples are ranked by their shares in all channels of `like`, so each has one colour in every plot.
    """
    scale = np.maximum(like.expected, 1e-9)
    names = sorted(yields.components, key=lambda name: -(like.components[name] / scale).sum())
    layers: list[tuple[str, str, Array]] = []
    for signal, colours in ((False, BACKGROUND_COLOURS), (True, SIGNAL_COLOURS)):
        own = [(name, yields.components[name]) for name in names if (name in yields.signals) == signal]
        if len(own) > len(colours):
            rest = own[len(colours) - 1 :]
            label = f"{len(rest)} {'more signals' if signal else 'others'}"
            own[len(colours) - 1 :] = [(label, np.sum([values for _, values in rest], axis=0))]
        layers += [(name, colour, values) for (name, values), colour in zip(own, colours, strict=False)][::-1]
    return layers


def mark_channels(channels: Sequence[str], ax: Axes) -> list[int]:
    """Draw a line between channels of several bins, and return the first bin of each."""
    firsts = [index for index, name in enumerate(channels) if index == 0 or name != channels[index - 1]]
    if 1 < len(firsts) < len(channels):
        ax.vlines(np.array(firsts[1:]) - 0.5, 0, 1, transform=ax.get_xaxis_transform(), **GUIDE)
    return firsts


def _label_bins(channels: Sequence[str], bins: Sequence[str], lower: Axes, variable: str | None) -> None:
    firsts = mark_channels(channels, lower)
    if len(firsts) == 1:
        ticks, labels, most = np.arange(len(bins), dtype=float), list(bins), MOST_LABELS
    else:
        ticks = (np.array(firsts) + np.array([*firsts[1:], len(bins)]) - 1) / 2
        labels, most = [channels[first] for first in firsts], MOST_CHANNEL_LABELS
    shown: list[int] = []
    for index, tick in enumerate(ticks):  # a label that would lie on the last one is left out
        shown += [index] * bool(not shown or tick - ticks[shown[-1]] >= len(bins) / most)
    texts, crowded = [short(labels[index], 26) for index in shown], np.diff(ticks[shown]).min(initial=len(bins))
    style: dict[str, Any] = {"fontsize": "small"}
    if max(map(len, texts)) * len(bins) / crowded > 55:
        upright = len(bins) / crowded > 14
        style = {"rotation": 90} if upright else {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        style["fontsize"] = "x-small" if upright else "small"
    lower.set_xticks(ticks[shown], texts, **style)
    lower.set_xlabel(typeset(variable or "Bin") if len(firsts) == 1 else "Channel")


def _count_errors(counts: Array) -> Array:
    """Garwood's central 68% interval, as distances down and up."""
    low = np.where(counts > 0, gammaincinv(np.maximum(counts, 1e-9), ndtr(-1)), 0)
    return np.array([counts - low, gammaincinv(counts + 1, ndtr(1)) - counts])


def spans_widely(expected: Array) -> bool:
    """Whether these yields need a logarithmic scale."""
    return bool(expected.max() > WIDE * expected[expected > 0].min(initial=np.inf))


def plot_yields(
    yields: FittedYields,
    ax: Axes | None,
    channels: Collection[str] | None = None,
    *,
    log: bool | None = None,
    variable: str | None = None,
    stage: str = "fit",
    coloured_like: FittedYields | None = None,
) -> Axes:
    """`variable` names the horizontal axis, and `stage` what the samples are: a fit or a prediction."""
    names = [one_of(name, yields.channel_names, "channel") for name in channels or yields.channel_names]
    kept, ax = np.isin(yields.channels, names), axes(ax)
    observed, expected, band = yields.observed[kept], yields.expected[kept], yields.band[:, kept]
    centres, edges, below = np.arange(len(expected)), np.arange(len(expected) + 1) - 0.5, np.zeros(len(expected))
    for name, colour, values in (each for each in _layers(yields, coloured_like or yields) if each[2][kept].any()):
        label = short(name, 22).lstrip("_")
        ax.stairs(below + values[kept], edges, baseline=below, fill=True, color=colour, label=label, linewidth=0)
        below = below + values[kept]
    ax.stairs(band[1], edges, baseline=band[0], label=f"68% of the {stage}", **BAND)
    seen = ~np.isnan(observed)
    counts, errors = observed[seen], _count_errors(observed[seen])
    if seen.any():
        ax.errorbar(centres[seen], counts, errors, label="Data", **POINTS)
    top = max((counts + errors[1]).max(initial=1e-3), band.max(), expected.max())
    least = expected[expected > 0].min(initial=top)
    signal = sum((yields.components[name][kept] for name in yields.signals), 0 * expected)
    if shows_signal := bool(seen.any() and (np.abs(signal) > VISIBLE_SIGNAL * expected).any()):
        ax.plot([], [], **WITHOUT_SIGNAL)
    handles, labels = ax.get_legend_handles_labels()
    room = 1.05 + 0.13 * math.ceil(len(labels) / 3)  # for the legend
    if spans_widely(expected) if log is None else log:
        bottom = max(min(least / 5, counts[counts > 0].min(initial=top) / 2), top * 1e-9)
        ax.set(yscale="log", ylim=(bottom, bottom * (top / bottom) ** room))
        ax.minorticks_off()
    else:
        ax.set_ylim(0, top * room)
    ax.set(xlim=(edges[0], edges[-1]), ylabel="Events")
    legend: dict[str, Any] = {"ncols": 3, "fontsize": "small", "loc": "upper center", "columnspacing": 1}
    ax.legend(handles[::-1], labels[::-1], edgecolor="none", framealpha=1, borderpad=0.1, handlelength=1.2, **legend)
    ax.tick_params(labelbottom=False)

    # Its height is in inches: one that followed the upper plot's would keep the layout from settling.
    inches = ax.figure.dpi_scale_trans + ScaledTranslation(0, 0, ax.transAxes)  # type: ignore[arg-type]
    place = blended_transform_factory(ax.transAxes, inches)
    lower = axes(ax.inset_axes((0, -0.88, 1, 0.8), transform=place, sharex=ax))
    _plot_ratio(lower, np.where(expected > 0, expected, np.nan), band, seen, counts, errors, signal * shows_signal)
    lower.set_ylabel(f"{'Data' if seen.any() else 'Band'} /\n{stage}")
    own = np.array(yields.channels)[kept].tolist()
    mark_channels(own, ax)
    _label_bins(own, np.array(yields.bins)[kept].tolist(), lower, variable)
    return ax


def _plot_ratio(
    ax: Axes, expected: Array, band: Array, seen: Array, counts: Array, errors: Array, signal: Array
) -> None:
    centres, (low, high) = np.arange(len(expected)), np.nan_to_num(band / expected, nan=1.0)
    edges, share = np.arange(len(expected) + 1) - 0.5, signal / expected
    ax.stairs(high, edges, baseline=low, **BAND)
    if signal.any():
        ax.stairs(1 - share, edges, baseline=None, **WITHOUT_SIGNAL)
    ax.axhline(1, **GUIDE)
    ratios = counts / expected[seen]
    ax.errorbar(centres[seen], ratios, errors / expected[seen], **POINTS)
    spans = np.concatenate([1 - low, high - 1, np.abs(share), np.abs(ratios - 1) + errors[0] / expected[seen]])
    reach = float(np.clip(1.15 * np.nanmax(spans), 0.01, 1.9))
    beyond = centres[seen][ratios > 1 + reach]
    ax.plot(beyond, np.full(len(beyond), 1 + 0.9 * reach), "^", color="black", markersize=5)
    ax.set_ylim(max(1 - reach, -0.1), 1 + reach)
    ax.locator_params(axis="y", nbins=4)
