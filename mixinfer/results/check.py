"""The result of a check, and its display."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtri

from mixinfer.results.check_summary import SUSPECT_P_VALUE, Nuisance, errors_in_words, impact_table, verdict
from mixinfer.results.findings import Finding, all_valid, amid_findings
from mixinfer.results.summary import limit
from mixinfer.results.yields import FittedYields
from mixinfer.support import display
from mixinfer.support.validation import Array, one_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FALSE_IMPACT = 0.05  # the chance that noise alone takes any of a check's impacts past its level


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
    findings
        The doubts that the check raised.
    freedom
        The bins less the free parameters and the signal. With none left, the fit can absorb any excess.
    signal_prior
        The prior under which all of this holds.
    """

    parameter: str
    peak: float
    level: float
    upper_limit: float | None
    p_value: float | None
    distance: float
    replicated: Array
    fit: FittedYields
    nuisances: Mapping[str, Nuisance]
    impact_errors: tuple[float, float]
    method: str
    effective_draws: float
    findings: tuple[Finding, ...]
    _draws: Callable[[], Any]
    freedom: int
    signal_prior: str

    @property
    def misfits(self) -> bool:
        """Whether the p-value is below 0.01."""
        return self.p_value is not None and self.p_value < SUSPECT_P_VALUE

    @property
    def notes(self) -> tuple[str, ...]:
        """The messages of the findings."""
        return tuple(each.message for each in self.findings)

    @property
    def valid(self) -> bool:
        """Whether these checks can be trusted: none of their findings is serious."""
        return all_valid(self.findings)

    @cached_property
    def draws(self) -> Any:
        """Draws from the posterior of the signal and of each nuisance parameter, for ArviZ: see ``draws.posterior``."""
        return self._draws()

    def to_dict(self) -> dict[str, Any]:
        """All but the replicates, unrounded and fit for JSON.

        Returns
        -------
        dict
            Plain numbers, strings and lists, by name.
        """
        plain = {name: value for name, value in vars(self).items() if name not in ("replicated", "_draws", "draws")}
        return plain | {
            "notes": self.notes,
            "valid": self.valid,
            "findings": [asdict(each) for each in self.findings],
            "fit": self.fit.to_dict(),
            "nuisances": [asdict(each) for each in self.nuisances.values()],
        }

    def pulls(self) -> list[tuple[str, float, float]]:
        """The name, pull and width of each constrained parameter, with those that the data changed most first.

        Returns
        -------
        list of tuple
            ``(name, pull, width)``: the posterior mean less the prior mean, and the posterior sd, both in prior sds.
        """
        rows = [(name, x.pull, x.width) for name, x in self.nuisances.items() if x.pull is not None and x.width]
        # By the divergence of a normal posterior from its prior, which counts both a pull and a narrowing.
        return sorted(rows, key=lambda row: 2 * np.log(row[2]) - row[1] ** 2 - row[2] ** 2)

    def impacts(self, on: str = "peak") -> dict[str, tuple[float, float]]:
        """The changes in the ``"peak"`` or the ``"limit"`` for down and up, with the largest first.

        A parameter with an entry for each bin has one row: their sum in quadrature, less their noise.

        Parameters
        ----------
        on
            ``"peak"`` or ``"limit"``.

        Returns
        -------
        dict
            For each name, the change when that parameter moves down, and up, by one posterior sd.
        """
        noise, found = self._impact_error(on), {}
        for name, members in self._groups().items():
            pairs = np.array([getattr(each, f"{on}_impact") for each in members])
            size = max((pairs**2).mean(axis=1).sum() - len(pairs) * noise**2, 0) ** 0.5
            found[name] = (-size, size) if len(pairs) > 1 else tuple(pairs[0])
        return dict(sorted(found.items(), key=lambda item: -np.abs(item[1]).max()))

    def impact_noise(self, on: str = "peak") -> dict[str, float]:
        """How large each of the :meth:`impacts` could be from Monte Carlo noise alone.

        The largest of many noisy impacts is several times their error. So the level is that which none of them would
        pass in 19 checks of 20, if no parameter mattered and all errors were typical and normal.

        Parameters
        ----------
        on
            ``"peak"`` or ``"limit"``.

        Returns
        -------
        dict
            For each name, the size below which its impacts say nothing.
        """
        noise, sizes = self._impact_error(on), {name: len(own) for name, own in self._groups().items()}
        # Each row has a bar for down and one for up. A sum in quadrature is a χ², from which its mean was taken.
        return {
            name: noise * float(chdtri(size, FALSE_IMPACT / (2 * len(sizes))) - (size if size > 1 else 0)) ** 0.5
            for name, size in sizes.items()
        }

    def _impact_error(self, on: str) -> float:
        choices = ("peak",) if self.upper_limit is None else ("peak", "limit")
        return self.impact_errors[choices.index(one_of(on, choices, "result"))]

    def _groups(self) -> dict[str, list[Nuisance]]:
        groups: dict[str, list[Nuisance]] = {}
        for each in self.nuisances.values():
            groups.setdefault(each.group or each.name, []).append(each)
        return {f"{name} (all {len(own)})" if own[1:] else own[0].name: own for name, own in groups.items()}

    def _summary_parts(self) -> tuple[str, display.Rows, display.Rows]:
        """The title, the findings, and a table with a row for each group of nuisance parameters."""
        results = ("peak",) if self.upper_limit is None else ("peak", "limit")
        stated = " ".join(limit(self.level, self.upper_limit))
        lines = [
            ("Predictive p-value", verdict(self.p_value, self.freedom, bool(self.distance > self.replicated.max()))),
            ("Result", f"peak {self.peak:.4g}; {stated} (prior: {self.signal_prior})"),
            ("Method", f"{self.method}; {self.effective_draws:.0f} effective draws"),
        ]
        if self.nuisances:
            errors = errors_in_words(self.impact_errors, results)
            meaning = f"for one posterior sd down / up, with errors of about {errors}; those in brackets may be noise"
            lines.append(("Impacts", meaning))
        headline = amid_findings(lines, [asdict(each) for each in self.findings])
        table = impact_table(self._groups(), {on: (self.impacts(on), self.impact_noise(on)) for on in results})
        return f"Check of the model in {self.parameter}", headline, table

    def summary(self) -> str:
        """The findings as text.

        Returns
        -------
        str
            Lines of text, ready to print.
        """
        title, headline, table = self._summary_parts()
        return display.labelled(title, headline) + f"\n\n{display.columns(table)}" * bool(table)

    __repr__ = summary

    def _repr_html_(self) -> str:
        title, headline, table = self._summary_parts()
        return display.html_table(headline, title) + display.html_table(table) * bool(table)

    def plot_fit(self, ax: Axes | None = None, *, log: bool | None = None) -> Axes:
        """The data over the fitted components, with their ratio below. By default `log` follows the range.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.
        log
            Whether the counts have a logarithmic axis.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        crowded = len(self.fit.channel_names) > 8
        return (self.fit.by_channel() if crowded else self.fit).plot(ax, log=log)

    def plot_predictive(self, ax: Axes | None = None) -> Axes:
        """The data's distance from the model, among those of the replicates.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.diagnostics import plot_predictive

        return plot_predictive(self, ax)

    def plot_nuisances(self, ax: Axes | None = None, *, most: int = 15) -> Axes:
        """Posteriors against their priors, for the `most` that the data changed most.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.
        most
            The largest number of parameters to show.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.diagnostics import plot_nuisances

        return plot_nuisances(self, ax, most)

    def plot_impacts(self, ax: Axes | None = None, *, on: str | None = None, most: int = 15) -> Axes:
        """The `most` largest impacts `on` the ``"limit"`` (the default, if any) or the ``"peak"``, and their noise.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.
        on
            ``"limit"`` or ``"peak"``.
        most
            The largest number of parameters to show.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.diagnostics import plot_impacts

        return plot_impacts(self, ax, on, most)

    def plot(self) -> Figure:
        """All four plots in one figure.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, to show or to save.
        """
        from mixinfer.plots.diagnostics import plot_check

        return plot_check(self)
