"""Figures of a cut: its criterion against the threshold, the ROC curve, and the scores."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogitLocator

from mixinfer.cuts.cut import Cut
from mixinfer.plots.style import COLOURS, GUIDE, axes, line_style
from mixinfer.support import display
from mixinfer.support.validation import Array

BINS = 40


def plot_criterion(cut: Cut, ax: Axes | None = None) -> Axes:
    """The criterion on the simulated events at each threshold, and its cross-fitted value at the cut."""
    ax = axes(ax)
    signal, background, criterion = cut.signal, cut.background, cut.criterion
    s_total, b_total = signal.total or 1, background.total or 1

    def value(s_share: Array | float, b_share: Array | float, b_error: Array | float) -> Array:
        return criterion.value(s_share * s_total, b_share * b_total, (b_error * b_total) ** 2)

    _score_axis(ax, cut, "Threshold on the score")
    shown = _can_show(ax, cut.thresholds) & cut.allowed
    scores, s, b = cut.thresholds[shown], signal.efficiencies[shown], background.efficiencies[shown]
    s_error, b_error = signal.errors[shown], background.errors[shown]
    b_spread = np.hypot(b_error, background.variation_errors[shown])
    plain = value(s, b, b_spread)
    error = np.hypot(value(s + s_error, b, b_spread) - plain, value(s, b + b_error, b_spread) - plain)
    quoted = (
        cut.mrf if criterion.name == "mrf" else value(signal.efficiency, background.efficiency, background.uncertainty)
    )
    if criterion.name == "mrf":  # far from its minimum, it would flatten the part that matters
        plain = np.where(plain < 4 * quoted, plain, np.nan)
    ax.plot(scores, plain, label="On the simulated events", **line_style(0))
    ax.fill_between(scores, plain - error, plain + error, color=COLOURS[0], alpha=0.2, linewidth=0)
    _mark(ax, cut.threshold, float(quoted), "Best cut, cross-fitted")

    label = criterion.label[0].upper() + criterion.label[1:]
    if criterion.name == "mrf":
        label += f" ({display.percent(criterion.cl)} CL)"
    elif criterion.name == "s/sqrt(b)":
        label = criterion.label + ("" if signal.total and background.total else " (arbitrary units)")
    ax.set(ylabel=label, ylim=(0, None))
    ax.legend(frameon=False, title="Statistical only" if criterion.statistical_only else None)
    return ax


def plot_roc(cut: Cut, ax: Axes | None = None) -> Axes:
    """The signal's efficiency against the background's, on a log scale, where a rare signal's cut lies."""
    ax = axes(ax)
    shown = cut.background.efficiencies > 0
    ax.plot(cut.background.efficiencies[shown], cut.signal.efficiencies[shown], **line_style(0))
    _mark(ax, cut.background.efficiency, cut.signal.efficiency, "Best cut, cross-fitted")
    ax.set(xscale="log", xlabel="Background efficiency", ylabel="Signal efficiency", ylim=(0, 1.03))
    ax.legend(frameon=False)
    return ax


def plot_scores(cut: Cut, ax: Axes | None = None) -> Axes:
    """Histograms of the signal's and the background's scores, with the threshold."""
    ax = axes(ax)
    _score_axis(ax, cut, "Score")
    samples = {"Signal": cut.signal.sample, "Background": cut.background.sample}
    scale = ax.xaxis.get_transform()
    scores = np.concatenate([sample.scores for sample in samples.values()])
    scores = scores[_can_show(ax, scores)]
    span = scale.transform(np.array([scores.min(), scores.max()])) if len(scores) else scores
    edges = scale.inverted().transform(np.histogram_bin_edges(span, BINS))
    in_events = all(sample.total is not None for sample in samples.values())
    for index, (name, sample) in enumerate(samples.items()):
        # Scores beyond the axis, such as infinite ones, count in the end bins.
        heights, _ = np.histogram(sample.scores.clip(edges[0], edges[-1]), edges, weights=sample.weights)
        ax.stairs(heights / (1 if in_events else heights.sum()), edges, label=name, **line_style(index))
    ax.axvline(cut.threshold, label="Best cut", **GUIDE)
    ax.set(yscale="log", ylabel="Expected events per bin" if in_events else "Share of the sample per bin")
    ax.legend(frameon=False)
    return ax


def _score_axis(ax: Axes, cut: Cut, label: str) -> None:
    """Spread out probabilities, which crowd at 0 and 1, and scores that span decades."""
    samples = (cut.signal.sample, cut.background.sample)
    low, high = min(sample.scores.min() for sample in samples), max(sample.scores.max() for sample in samples)
    ax.set_xlabel(label)
    if 0 <= low < high <= 1 and 0 < cut.threshold < 1:
        ax.set_xscale("logit")
        ax.xaxis.set_major_locator(LogitLocator(nbins=7))
        ax.minorticks_off()
    elif 0 < low < high / 100:
        ax.set_xscale("log")


def _can_show(ax: Axes, scores: Array) -> Array:
    # Beyond these ends a logit axis would be mostly empty, and its labels unreadable.
    return (scores >= 1e-9) & (scores <= 1 - 1e-9) if ax.get_xscale() == "logit" else np.isfinite(scores)


def _mark(ax: Axes, x: float, y: float, label: str) -> None:
    ax.plot(x, y, "o", color=COLOURS[1], markeredgecolor="white", markersize=8, label=label, zorder=3)
