"""The best fit of a model: values, errors and covariance."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mixinfer.results.findings import Finding, all_valid, amid_findings
from mixinfer.support import display
from mixinfer.support.saving import finite_or_none
from mixinfer.support.validation import Array, one_of

MOST_LISTED = 12
COLUMNS_AT_ONCE = 500  # of the covariance, which for the largest models would not fit in memory


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The maximum of the likelihood, with the priors as constraint terms. It comes from :meth:`Model.fit`.

    Attributes
    ----------
    values
        Each parameter that was fitted, by name. The signal comes first, and each bin's entry has a name of its own.
    fixed
        Those that were held.
    log_likelihood
        At the maximum, up to a constant that is the same for all fits of one model to the same data.
    expected
        The expected counts there, by channel.
    findings
        The doubts about the fit. A serious one makes it not `valid`.
    """

    values: Mapping[str, float]
    fixed: Mapping[str, float]
    log_likelihood: float
    expected: Mapping[str, Array]
    findings: tuple[Finding, ...]
    _columns: Callable[[slice], Array] = field(compare=False)

    @property
    def names(self) -> tuple[str, ...]:
        """The order of the covariance's rows."""
        return tuple(self.values)

    @property
    def valid(self) -> bool:
        """Whether the search reached a true maximum, at which the model describes the data."""
        return all_valid(self.findings)

    @cached_property
    def covariance(self) -> Array:
        """The inverse of the curvature of −log L at the maximum, as a matrix in the order of `names`."""
        return self._columns(slice(None))

    @cached_property
    def errors(self) -> dict[str, float]:
        """The standard error of each value: the root of the covariance's diagonal."""
        parts = (slice(start, start + COLUMNS_AT_ONCE) for start in range(0, len(self.values), COLUMNS_AT_ONCE))
        variances = [variance for part in parts for variance in np.diag(self._columns(part)[part])]
        return dict(zip(self.values, np.sqrt(np.abs(variances)).tolist(), strict=True))

    def correlation(self, first: str, second: str) -> float:
        """The correlation of two parameters, by name.

        Parameters
        ----------
        first, second
            Two of the fit's `names`.

        Returns
        -------
        float
            Between −1 and 1.
        """
        row, column = (self.names.index(one_of(name, self.names, "parameter")) for name in (first, second))
        return float(self._columns(slice(column, column + 1))[row, 0] / self.errors[first] / self.errors[second])

    def to_dict(self) -> dict[str, Any]:
        """All but the covariance, unrounded and fit for JSON.

        Returns
        -------
        dict
            Plain numbers, strings and lists, by name.
        """
        return {
            "valid": self.valid,
            "findings": [asdict(each) for each in self.findings],
            "values": dict(self.values),
            "errors": {name: finite_or_none(error) for name, error in self.errors.items()},
            "fixed": dict(self.fixed),
            "log_likelihood": finite_or_none(self.log_likelihood),
        }

    def _rows(self) -> display.Rows:
        findings, rows = [asdict(each) for each in self.findings], []
        for name in self.names[:MOST_LISTED]:
            rows.append((name, f"{self.values[name]:.4g} ± {display.rounded(self.errors[name], 2)}"))
        rows += [("...", f"and {len(self.values) - MOST_LISTED} more in .values")] * (len(self.values) > MOST_LISTED)
        rows += [(name, f"{value:.4g} (fixed)") for name, value in list(self.fixed.items())[:MOST_LISTED]]
        return amid_findings(rows, findings)

    def __repr__(self) -> str:
        return display.labelled("Best fit", self._rows())

    def _repr_html_(self) -> str:
        return display.html_table(self._rows(), "Best fit")
