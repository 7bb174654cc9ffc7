"""Frequentist results: CLs, its limit, and a significance.

The asymptotic forms are those of Cowan, Cranmer, Gross and Vitells, Eur. Phys. J. C 71 (2011) 1554.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from mixinfer.results.findings import Finding, all_valid, amid_findings
from mixinfer.results.table import Table
from mixinfer.support import display
from mixinfer.support.saving import finite_or_none
from mixinfer.support.validation import Array

SIGMAS = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])  # the expected values, from a deficit of events to an excess
USUAL_LEVEL = 0.95  # that of published CLs limits
Band = tuple[float, ...]


def asymptotic_log_cls(q: Array, q_asimov: Array) -> Array:
    """The observed log CLs and the five expected ones, on a new first axis, from q̃ of the data and the Asimov set."""
    root, width = np.sqrt(np.maximum(q, 0)), np.sqrt(np.maximum(q_asimov, 1e-12))
    # The data's excess in σ. Past the Asimov value the best fit is on its bound, and q̃ is linear in the excess.
    excess = np.where(root <= width, width - root, (width**2 - np.minimum(root, 1e6) ** 2) / (2 * width))
    excesses = np.array([excess, *(each + 0 * excess for each in SIGMAS)])
    return log_ndtr(excesses - width) - log_ndtr(excesses)


def last_crossings(values: Array, heights: Array, level: float) -> Array:
    """For each row of `heights`, the value after which it stays below `level`; infinite if it ends above."""
    found = np.full(len(heights), math.inf)
    for row, own in enumerate(heights):
        last = np.flatnonzero(own >= level).max(initial=0)
        if last + 1 < len(values):
            found[row] = np.interp(level, own[[last + 1, last]].clip(-1e9), values[[last + 1, last]])
    return found


@dataclass(frozen=True, eq=False)
class Profiles:
    """log(L / L_max) of the data and of the Asimov set, from which asymptotic CLs follows at any signal."""

    table: Table
    peak: float

    def log_cls(self, t: Array) -> Array:
        q, q_asimov = -2 * self.table(t)
        return asymptotic_log_cls(np.where(t > self.peak, q, 0), q_asimov)

    def limits(self, level: float) -> Array:
        """The observed limit and the five expected ones."""
        nodes = self.table.nodes
        grid = np.interp(np.linspace(0, len(nodes) - 1, 200 * len(nodes)), np.arange(len(nodes)), nodes)
        return last_crossings(grid, self.log_cls(grid), math.log1p(-level))


@dataclass(frozen=True, eq=False)
class ToyGrid:
    """CLs from toys at some `signals`: six rows of `values`, and the relative `errors` of the first."""

    signals: Array
    values: Array
    errors: Array

    def limits(self, level: float) -> Array:
        """The observed limit and the five expected ones."""
        # In the normal score, CLs is nearly straight.
        return last_crossings(self.signals, ndtri(self.values.clip(1e-300) / 2), ndtri((1 - level) / 2))

    def error(self, level: float) -> float:
        """The sd of the observed limit."""
        if math.isinf(limit := self.limits(level)[0]):
            return 0.0
        return float(limit - self.limits(1 - (1 - level) * (1 + np.interp(limit, self.signals, self.errors)))[0])


@dataclass(frozen=True, repr=False, kw_only=True)
class _Frequentist(ABC):
    parameter: str
    toys: int | None = None
    error: float = 0.0
    findings: tuple[Finding, ...] = ()

    @property
    def valid(self) -> bool:
        """Whether the result may be quoted: none of its findings is serious."""
        return all_valid(self.findings)

    @property
    def method(self) -> str:
        """``"asymptotic"`` or ``"toys"``."""
        return "toys" if self.toys else "asymptotic"

    @abstractmethod
    def _shown(self) -> tuple[str, list[tuple[str, str]]]:
        """The title, and the rows that hold the numbers."""

    def _observed(self, value: float | None) -> list[tuple[str, str]]:
        scatter = f" ± {display.rounded(self.error, 2)} from the toys" * bool(self.toys)
        return [] if value is None else [("Observed", f"{value:.4g}{scatter}")]

    def _rendered(self, render: Callable[[str, Any], str]) -> str:
        (title, rows), findings = self._shown(), [asdict(each) for each in self.findings]
        method = f"{self.toys:,} toys for each hypothesis" if self.toys else "asymptotic"
        rows.append(("Method", f"profile likelihood; {method}"))
        return render(f"{title} (frequentist)", amid_findings(rows, findings))

    def to_dict(self) -> dict[str, Any]:
        """The figures, unrounded and fit for JSON. Those that are missing or infinite are None.

        Returns
        -------
        dict
            Plain numbers, strings and lists, by name.
        """
        figures = {name: finite_or_none(value) for name, value in asdict(self).items()}
        return {"kind": "frequentist", "method": self.method, **figures, "valid": self.valid}

    def summary(self) -> str:
        """The result as text.

        Returns
        -------
        str
            Lines of text, ready to print.
        """
        return self._rendered(display.labelled)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self._rendered(lambda title, rows: display.html_table(rows, title))


def _band_row(band: Band) -> tuple[str, str]:
    return "Expected", "{2:.4g}; ±1σ: {1:.4g} to {3:.4g}; ±2σ: {0:.4g} to {4:.4g}".format(*band)


@dataclass(frozen=True, repr=False)
class CLs(_Frequentist):
    """The test of one value of the signal, from :func:`mixinfer.cls`. Below 0.05, it is excluded at 95% confidence.

    Attributes
    ----------
    value, parameter
        The signal that was tested.
    observed
        CLs of the data; None if there were none.
    expected
        Five values for experiments with no signal, from −2σ to +2σ. The median is ``expected[2]``.
    toys, error
        The toys for each hypothesis, if any, and the sd of `observed` that comes from their finite number.
    findings
        The doubts about the result.
    """

    value: float
    observed: float | None
    expected: Band

    def _shown(self) -> tuple[str, list[tuple[str, str]]]:
        return f"CLs at {self.parameter} = {self.value:g}", [*self._observed(self.observed), _band_row(self.expected)]


@dataclass(frozen=True, repr=False)
class CLsLimit(_Frequentist):
    """The signal at which CLs falls to 1 − `level`, from :func:`mixinfer.cls_limit`.

    Its other attributes are those of :class:`CLs`, with limits in `observed` and `expected`.
    """

    level: float
    observed: float | None
    expected: Band

    def _shown(self) -> tuple[str, list[tuple[str, str]]]:
        title = f"{display.percent(self.level)} CLs upper limit on {self.parameter}"
        return title, [*self._observed(self.observed), _band_row(self.expected)]


@dataclass(frozen=True, repr=False)
class Significance(_Frequentist):
    """The test of no signal, from :func:`mixinfer.significance`. It is local: it allows for no other searches.

    Attributes
    ----------
    z
        In standard deviations, and 0 for a deficit; None if there were no data.
    expected
        The median z of experiments whose true signal is `signal`; None if the model predicts none.
    toys, error, findings
        As for :class:`CLs`; the error is that of z.
    """

    z: float | None
    expected: float | None
    signal: float | None

    @property
    def p_value(self) -> float | None:
        """The chance that background alone gives an excess this large. For a deficit it is 0.5."""
        return None if self.z is None else float(ndtr(-self.z))

    def to_dict(self) -> dict[str, Any]:
        """The figures, unrounded and fit for JSON. Those that are missing or infinite are None.

        Returns
        -------
        dict
            Plain numbers, strings and lists, by name.
        """
        return super().to_dict() | {"p_value": self.p_value}

    def _shown(self) -> tuple[str, list[tuple[str, str]]]:
        rows = self._observed(self.z) + ([] if self.z is None else [("p-value", f"{self.p_value:.3g}")])
        if self.expected is not None:
            rows.append(("Expected", f"{self.expected:.4g} if {self.parameter} = {self.signal:.4g}"))
        return "Local significance in σ", rows
