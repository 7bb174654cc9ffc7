"""Figures measured on a finite number of pseudo-experiments, with their uncertainty."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from mixinfer.results.summary import limit
from mixinfer.support.saving import finite_or_none
from mixinfer.support.validation import Array

Z_95 = float(ndtri(0.975))


@dataclass(frozen=True, repr=False)
class Estimate:
    """A `value` with its 95% interval, from `low` to `high`. More experiments make the interval shorter."""

    value: float
    low: float
    high: float

    def __float__(self) -> float:
        return self.value

    def to_dict(self) -> dict[str, float | None]:
        """For JSON, which has no infinity.

        Returns
        -------
        dict[str, float | None]
            Plain numbers, strings and lists, by name.
        """
        return {key: finite_or_none(value) for key, value in vars(self).items()}

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def __repr__(self) -> str:
        width = self.high - self.low
        digits = max(0, 1 - math.floor(math.log10(width))) if 0 < width < math.inf else 3
        return "{:.{n}f} ({:.{n}f} to {:.{n}f})".format(self.value, self.low, self.high, n=digits)


def mean_of(values: Array) -> Estimate:
    """The mean, with Student's interval."""
    with np.errstate(invalid="ignore"):
        mean = float(values.mean())
    if len(values) < 2 or not math.isfinite(mean):
        return Estimate(mean, -math.inf, math.inf)
    half = float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1)) / math.sqrt(len(values))
    return Estimate(mean, mean - half, mean + half)


def wilson_interval(share: float, size: int) -> tuple[float, float]:
    """A 95% interval for a proportion, which stays sensible at 0 and 1."""
    prior = Z_95**2 / size
    half = math.sqrt(prior * share * (1 - share) + prior**2 / 4)
    low, high = ((share + prior / 2 + side) / (1 + prior) for side in (-half, half))
    return min(max(low, 0.0), share), max(min(high, 1.0), share)


def share_of(hits: Array) -> Estimate:
    share = float(hits.mean())
    return Estimate(share, *wilson_interval(share, len(hits)))


@dataclass(frozen=True, eq=False, repr=False)
class Band:
    """A result's spread across experiments. `quantiles` are at −2, −1, 0, 1 and 2σ, on the first axis."""

    quantiles: Array

    @classmethod
    def of(cls, values: Array) -> Band:
        # Each quantile is some experiment's own result, as it must be for a count.
        return cls(np.quantile(values, ndtr(np.arange(-2.0, 3.0)), axis=0, method="inverted_cdf"))

    @property
    def median(self) -> Any:
        """The middle one of the quantiles."""
        return self.quantiles[2]

    @property
    def inner(self) -> Array:
        """The ends of the central 68% of experiments."""
        return self.quantiles[[1, 3]]

    @property
    def outer(self) -> Array:
        """The ends of the central 95% of experiments."""
        return self.quantiles[[0, 4]]

    def to_dict(self) -> dict[str, Any]:
        """The quantiles, fit for JSON.

        Returns
        -------
        dict
            Plain numbers, strings and lists, by name.
        """
        keys = ("minus_2_sigma", "minus_1_sigma", "median", "plus_1_sigma", "plus_2_sigma")
        return dict(zip(keys, self.quantiles.tolist(), strict=True))

    def __repr__(self) -> str:
        if self.quantiles.ndim > 1:
            return f"<Band at {self.median.size} values>"
        return "median {2:.4g}; 68% from {1:.4g} to {3:.4g}; 95% from {0:.4g} to {4:.4g}".format(*self.quantiles)


def limit_table(level: float, bands: Mapping[str, Mapping[str, float] | None]) -> list[list[str]]:
    """A header, and a row for each model's expected limit, given as by :meth:`Band.to_dict`."""
    table = [["Model", f"Median {limit(level, None)[0]}", "68% of experiments", "95% of experiments"]]
    for name, band in bands.items():
        cells = (
            "{median:.4g}",
            "{minus_1_sigma:.4g} to {plus_1_sigma:.4g}",
            "{minus_2_sigma:.4g} to {plus_2_sigma:.4g}",
        )
        table.append([name, *(cell.format(**band) if band else "none" for cell in cells)])
    return table
