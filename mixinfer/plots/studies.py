"""Figures of pseudo-experiments, and of how results depend on priors and bins."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mixinfer.plots.style import AXIS_LABELS, COLOURS, GUIDE, SYMBOLS, axes, line_style, name_rows, plain, typeset
from mixinfer.priors import PriorLike
from mixinfer.studies.estimates import Z_95, Estimate, share_of
from mixinfer.support import display

if TYPE_CHECKING:
    from mixinfer.studies.comparison import Comparison
    from mixinfer.studies.information import Information
    from mixinfer.studies.power import ErrorRates, SignalNeeded
    from mixinfer.studies.sensitivity import PriorSensitivity
    from mixinfer.studies.study import Study

SHOWN = 30  # single experiments drawn
_OUTER: dict[str, Any] = {"color": "#D5E8F4", "linewidth": 0, "label": "95% of experiments"}
_INNER: dict[str, Any] = {"color": "#8FC1E0", "linewidth": 0, "label": "68% of experiments"}
_POINTS: dict[str, Any] = {"fmt": "o", "color": COLOURS[0], "markersize": 4, "capsize": 2}


def _grid(study: Study) -> Any:
    return np.linspace(0, study.expected_limit(0.99).median, 61)


def _bars(estimates: Sequence[Estimate]) -> tuple[Any, Any]:
    """Values, and the lengths of their error bars."""
    values, lows, highs = np.array([(each.value, each.low, each.high) for each in estimates]).T
    return values, [values - lows, highs - values]


def signal_axis(ax: Axes, study: Study, end: float) -> None:
    """The signal from 0 to `end`, with guides at its true value and at a height of 0."""
    ax.axhline(0, **GUIDE)
    ax.axvline(study.truth, **GUIDE)
    ax.set(xlabel=AXIS_LABELS[study.parameter], xlim=(0, end))
    ax.locator_params(axis="x", nbins=6)


def _log_ratio_label(parameter: str, value: Any = None, reference: Any = 0) -> str:
    return rf"$\log L({SYMBOLS[parameter] if value is None else value}) / L({reference})$"


def _limit_label(parameter: str, level: float) -> str:
    return f"{display.percent(level)} credible upper limit on ${SYMBOLS[parameter]}$"


def plot_expected_curve(study: Study, ax: Axes | None = None) -> Axes:
    """The median of log L relative to no signal, with its bands and the Asimov curve."""
    ax, grid = axes(ax), _grid(study)
    # Without any background L(0) can vanish, and only the true signal can serve as the reference.
    reference = 0.0 if np.isfinite(study.log_ratio_peak_to_zero()).all() else study.truth
    grid = grid[1:] if reference else grid
    band = study.expected_curve(grid, reference)
    ax.fill_between(grid, *band.outer, **_OUTER)
    ax.fill_between(grid, *band.inner, **_INNER)
    ax.plot(grid, band.median, label="Median", **line_style(0))
    ax.plot(grid, study.asimov.log_ratio(grid, reference), label="Asimov", **line_style(1))
    signal_axis(ax, study, grid[-1])
    ax.set_ylabel(_log_ratio_label(study.parameter, reference=f"{reference:g}"))
    ax.legend(frameon=False)
    return ax


def plot_limits(
    studies: Mapping[str, Study], ax: Axes | None = None, *, level: float = 0.9, prior: PriorLike = None
) -> Axes:
    """Each study's median upper limit, with its bands."""
    if len({study.parameter for study in studies.values()}) != 1:
        raise ValueError("Limits can be drawn together only for one or more studies in the same parameter.")
    ax, rows = axes(ax), np.arange(len(studies))
    quantiles = np.array([study.expected_limit(level, prior).quantiles for study in studies.values()]).T
    for low, high, style in ((0, 4, _OUTER), (1, 3, _INNER)):
        ax.barh(rows, quantiles[high] - quantiles[low], 0.6, quantiles[low], **style)
    ax.vlines(quantiles[2], rows - 0.3, rows + 0.3, color="black", label="Median")
    name_rows(ax, list(studies), above=0.15 * len(rows))
    ax.set(xlabel=_limit_label(next(iter(studies.values())).parameter, level), xlim=(0, 1.05 * quantiles.max()))
    ax.legend(frameon=False, ncols=3, loc="upper center", fontsize="small", columnspacing=1, handlelength=1)
    return ax


def plot_scores(study: Study, ax: Axes | None = None) -> Axes:
    """Score functions. Their mean crosses 0 at the true signal if the model is right."""
    ax, grid = axes(ax), _grid(study)
    grid = grid if np.isfinite(study.log_ratio_peak_to_zero()).all() else grid[1:]
    scores = study.score(grid)
    lines = ax.plot(grid, scores[:SHOWN].T, color=_INNER["color"], linewidth=0.7)
    lines[0].set_label(f"The first {len(lines)} experiments")
    ax.plot(grid, scores.mean(axis=0), label=f"Mean of {len(study)}", **line_style(1))
    signal_axis(ax, study, grid[-1])
    ax.set_ylabel(rf"Score function, $d \log L / d{SYMBOLS[study.parameter]}$")
    ax.legend(frameon=False)
    return ax


def plot_coverage(study: Study, ax: Axes | None = None, *, prior: PriorLike = None) -> Axes:
    """How often upper limits hold the true signal, against their level."""
    ax, levels = axes(ax), np.append(np.linspace(0.5, 0.95, 10), 0.99)
    values, lengths = _bars([share_of(limits >= study.truth) for limits in study.quantile(levels, prior).T])
    ax.plot([0.45, 1], [0.45, 1], label="Equal to the level", **GUIDE)
    ax.errorbar(levels, values, lengths, label="Measured, with 95% interval", **_POINTS)
    ax.set(xlabel="Level of the credible upper limit", xlim=(0.45, 1))
    ax.set_ylabel(f"Coverage at ${SYMBOLS[study.parameter]}$ = {study.truth:g}")
    ax.legend(frameon=False, loc="lower right")
    return ax


def plot_gains(comparison: Comparison, value: float, reference: float = 0.0, ax: Axes | None = None) -> Axes:
    """Each model's mean gain in log L(value)/L(reference) over the first, with its 95% interval."""
    ax, (baseline, study) = axes(ax), next(iter(comparison.items()))
    values, lengths = _bars([Estimate(0, 0, 0), *comparison.gain(value, reference).values()])
    ax.errorbar(values, range(len(values)), xerr=lengths, **_POINTS)
    ax.axvline(0, **GUIDE)
    name_rows(ax, list(comparison))
    ratio = _log_ratio_label(study.parameter, f"{value:g}", f"{reference:g}")
    ax.set_xlabel(f"Mean {ratio}, less that of “{plain(str(baseline))}”")
    return ax


def plot_error_rates(tests: Mapping[Any, ErrorRates], ax: Axes | None = None) -> Axes:
    """Each test's Type II error against its Type I error, over all thresholds. The keys are the labels."""
    ax = axes(ax)
    for index, (label, test) in enumerate(tests.items()):
        thresholds = np.unique(test.null)[:-1]
        one, two = (
            np.searchsorted(np.sort(each), thresholds, "right") / len(each) for each in (test.null, test.alternative)
        )
        style = line_style(index)
        ax.plot(1 - one, two, label=label and typeset(str(label)), **style)
        ax.errorbar([test.type_one.value], *_bars([test.type_two]), **_POINTS | {"color": style["color"]})
    ax.set(xscale="log", xlim=(0.5 / max(len(test.null) for test in tests.values()), 1), ylim=(0, None))
    ax.set(xlabel="Type I error: a signal claimed falsely", ylabel="Type II error: a signal missed")
    if any(tests):
        ax.legend(frameon=False)
    return ax


def plot_signal_needed(needed: SignalNeeded, ax: Axes | None = None) -> Axes:
    """The share of experiments that reach the evidence, at each signal tried."""
    ax, signal = axes(ax), needed.signal
    ax.axvspan(signal.low, min(signal.high, max(needed.powers)), color=_OUTER["color"], label=f"Needed: {signal}")
    ax.axvline(signal.value, **GUIDE)
    ax.axhline(needed.power, **GUIDE)
    ax.errorbar(list(needed.powers), *_bars(list(needed.powers.values())), **_POINTS)
    ax.set(xlabel=AXIS_LABELS[needed.parameter], ylim=(0, 1))
    ax.set_ylabel(rf"Share of experiments with $L_\mathrm{{max}} \geq {needed.ratio:.3g}\,L(0)$")
    ax.legend(frameon=False, loc="best")
    return ax


def plot_prior_sensitivity(sensitivity: PriorSensitivity, ax: Axes | None = None) -> Axes:
    """The upper limit under each prior, beside that of the model as given."""
    ax, table = axes(ax), sensitivity.table
    limits = table["upper_limit"].to_numpy()
    groups = table["varied"].factorize()[0]
    ax.scatter(
        limits,
        table.index,
        color=["black" if not each else COLOURS[(each - 1) % 3] for each in groups],
        zorder=3,
    )
    if np.isfinite(limits[0]):
        ax.axvline(limits[0], **GUIDE)
    for row in np.flatnonzero(np.isnan(limits)).tolist():
        ax.text(0.02, row, "no limit", transform=ax.get_yaxis_transform(), va="center", color="0.35")
    name_rows(ax, ["As given", *(table["varied"] + ": " + table["prior"])[1:]], fontsize="small")
    ax.set_xlabel(_limit_label(sensitivity.curves[0].parameter, sensitivity.level))
    return ax


def plot_information(information: Information, ax: Axes | None = None) -> Axes:
    """The expected log-likelihood ratio against the number of bins."""
    ax, table = axes(ax), information.table
    low, high = (table["held_out"] + side * Z_95 * table["error"] for side in (-1, 1))
    ax.fill_between(table.index, low, high, color=_OUTER["color"], label="95% interval")
    ax.plot(table["held_out"], "o", markersize=4, label="On held-out events", **line_style(0))
    ax.plot(table["in_sample"], label="On the events that chose the bins", **line_style(1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Number of bins", ylabel=f"Expected {_log_ratio_label('s')}", ylim=(0, None))
    ax.legend(frameon=False, loc="lower right")
    return ax
