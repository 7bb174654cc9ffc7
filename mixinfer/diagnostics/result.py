"""The result of a check, and its display."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mixinfer.checks import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SUSPECT_P_VALUE = 0.01
MOST_LISTED = 10


@dataclass(frozen=True)
class Nuisance:
    """One nuisance parameter, or one bin's entry of one.

    Attributes
    ----------
    median, interval
        Of its posterior; the interval holds the central 68%.
    pull, width
        The posterior's mean less the prior's, and its sd, both in prior sds. None for a free parameter.
    peak_impact, limit_impact
        The changes in the result when it moves down, and up, by one posterior sd. None without a limit.
    unit
        ``"σ"`` for a variation, whose value is in standard deviations of the simulator's input.
    """

    name: str
    median: float
    interval: tuple[float, float]
    pull: float | None
    width: float | None
    peak_impact: tuple[float, float]
    limit_impact: tuple[float, float] | None
    unit: str = ""


@dataclass(frozen=True, eq=False)
class Fit:
    """The data and the posterior's expected counts, with channels end to end.

    `components` holds posterior means, and `band` the central 68% of their sum, with shape (2, bins).
    """

    channels: tuple[str, ...]
    bins: tuple[str, ...]
    observed: Array
    components: Mapping[str, Array]
    signals: tuple[str, ...]
    band: Array

    @property
    def expected(self) -> Array:
        return np.sum(list(self.components.values()), axis=0)

    def to_dict(self) -> dict[str, Any]:
        return {
            "channels": list(self.channels),
            "bins": list(self.bins),
            "observed": self.observed.tolist(),
            "expected": self.expected.tolist(),
            "band": self.band.tolist(),
            "components": {name: yields.tolist() for name, yields in self.components.items()},
            "signals": list(self.signals),
        }


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """What :func:`mixinfer.check` found.

    Attributes
    ----------
    p_value
        The share of replicated experiments at least as far from the model as the data. It tests the model,
        and says nothing about whether there is a signal. None if the model leaves nothing to test.
    distance, replicated
        That distance for the data, and for each replicate.
    nuisances
        By name, with the largest impact first.
    impact_errors
        The typical Monte Carlo standard error of an impact on the peak, and on the limit.
    """

    parameter: str
    peak: float
    level: float
    upper_limit: float | None
    p_value: float | None
    distance: float
    replicated: Array
    fit: Fit
    nuisances: Mapping[str, Nuisance]
    impact_errors: tuple[float, float]
    method: str
    effective_draws: float
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """All but the replicates, unrounded and fit for JSON."""
        plain = {name: value for name, value in vars(self).items() if name != "replicated"}
        return plain | {
            "fit": self.fit.to_dict(),
            "nuisances": [asdict(each) for each in self.nuisances.values()],
        }

    def _headline(self) -> list[tuple[str, str]]:
        verdict = "none: the model leaves nothing to test"
        if self.p_value is not None:
            least = "at most " * bool(self.distance > self.replicated.max())
            reading = "the model does NOT describe the data" if self.p_value < SUSPECT_P_VALUE else "no clear misfit"
            verdict = f"{least}{self.p_value:.2g} ({reading})"
        limit = "none" if self.upper_limit is None else f"{self.upper_limit:.4g}"
        lines = [
            ("Predictive p-value", verdict),
            (
                "Result",
                f"peak {self.peak:.4g}; {100 * self.level:g}% credible upper limit {limit} (flat prior)",
            ),
            ("Method", f"{self.method}; {self.effective_draws:.0f} effective draws"),
        ]
        if self.nuisances:
            errors = f"{self.impact_errors[0]:.1g} on the peak"
            errors += f" and {self.impact_errors[1]:.1g} on the limit" * (self.upper_limit is not None)
            lines.append(("Impacts", f"for one posterior sd down / up, with errors of about {errors}"))
        return lines + [("Note", note) for note in self.notes]

    def _table(self) -> list[tuple[str, ...]]:
        def pair(impact: tuple[float, float] | None) -> str:
            return "" if impact is None else " / ".join(f"{float(f'{each:.2g}'):+g}" for each in impact)

        rows: list[tuple[str, ...]] = [("Nuisance", "68% interval", "Pull", "On the peak", "On the limit")]
        for each in list(self.nuisances.values())[:MOST_LISTED]:
            pull = "free" if each.pull is None else f"{each.pull:+.2f} ± {each.width:.2f}"
            interval = " to ".join(f"{float(f'{edge:.4g}'):g}" for edge in each.interval) + each.unit
            rows.append((each.name, interval, pull, pair(each.peak_impact), pair(each.limit_impact)))
        if len(self.nuisances) > MOST_LISTED:
            rows.append((f"and {len(self.nuisances) - MOST_LISTED} more", "", "", "", ""))
        return rows if self.nuisances else []

    def summary(self) -> str:
        """The findings as text."""
        lines = [f"Check of the model in {self.parameter}"]
        for label, value in self._headline():
            lines.append(textwrap.fill(value, 100, initial_indent=f"  {label:20}", subsequent_indent=" " * 22))
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines += [""] * bool(table) + ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        return "\n".join(lines)

    __repr__ = summary

    def _repr_html_(self) -> str:
        def row(cells: tuple[str, ...], headings: int) -> str:
            tags = ["th"] * headings + ["td"] * len(cells)
            parts = (
                f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>'
                for tag, cell in zip(tags, cells, strict=False)
            )
            return f"<tr>{''.join(parts)}</tr>"

        caption = f'<caption style="text-align:left"><b>Check of the model in {self.parameter}</b></caption>'
        headline = "".join(row(cells, 1) for cells in self._headline())
        table = "".join(row(cells, 0 if index else len(cells)) for index, cells in enumerate(self._table()))
        return f"<table>{caption}{headline}</table>" + f"<table>{table}</table>" * bool(table)

    def plot_fit(self, ax: Axes | None = None, *, log: bool | None = None) -> Axes:
        """The data over the fitted components, with residuals below. By default `log` follows the range."""
        from mixinfer.plots.diagnostics import plot_fit

        return plot_fit(self.fit, ax, log)

    def plot_predictive(self, ax: Axes | None = None) -> Axes:
        """The data's distance from the model, among those of the replicates."""
        from mixinfer.plots.diagnostics import plot_predictive

        return plot_predictive(self, ax)

    def plot_nuisances(self, ax: Axes | None = None, *, most: int = 15) -> Axes:
        """Posteriors against their priors, for the `most` that the data changed most."""
        from mixinfer.plots.diagnostics import plot_nuisances

        return plot_nuisances(self, ax, most)

    def plot_impacts(self, ax: Axes | None = None, *, on: str | None = None, most: int = 15) -> Axes:
        """The `most` largest impacts `on` the ``"limit"`` (the default, if any) or the ``"peak"``."""
        from mixinfer.plots.diagnostics import plot_impacts

        return plot_impacts(self, ax, on, most)

    def plot(self) -> Figure:
        """All four plots in one figure."""
        from mixinfer.plots.diagnostics import plot_check

        return plot_check(self)
