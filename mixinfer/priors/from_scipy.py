"""SciPy's distributions as priors."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from mixinfer.priors.base import Prior
from mixinfer.priors.families import Beta, Gamma, LogNormal, Normal, TruncatedNormal, Uniform
from mixinfer.support.validation import Array

SHALLOW_DIP = 0.5  # in the log density; one Gaussian still covers both sides of it
MOST_DIPS = 7  # each splits the prior into one more part, which needs an integral of its own

_BY_MEAN_AND_SD: dict[str, Any] = {
    "gamma": Gamma,
    "expon": Gamma,
    "chi2": Gamma,
    "lognorm": LogNormal,
    "beta": Beta,
}
# SciPy's name: PyMC's name, then PyMC's names for SciPy's shapes and scale.
_IN_PYMC = {
    "weibull_min": ("Weibull", "alpha", "beta"),
    "invgamma": ("InverseGamma", "alpha", "beta"),
    "halfcauchy": ("HalfCauchy", "beta"),
    "pareto": ("Pareto", "alpha", "m"),
}


@dataclass(frozen=True, repr=False)
class FromScipy(Prior):
    """A distribution with the methods of SciPy's frozen ones, cut below at `lower`."""

    frozen: Any
    label: str
    lower: float = 0.0
    upper: float = math.inf
    in_pymc: tuple[str, dict[str, Any]] | None = None

    @cached_property
    def _mass(self) -> float:
        return float(self.frozen.sf(self.lower))

    @cached_property
    def _moments(self) -> tuple[float, float]:
        if self._mass == 1 and math.isfinite(sd := float(self.frozen.std())):
            return float(self.frozen.mean()), sd
        values = self.frozen.isf(self._mass * (np.arange(20_000) + 0.5) / 20_000)
        return float(values.mean()), float(values.std())

    mean = property(lambda self: self._moments[0])
    sd = property(lambda self: self._moments[1])

    @property
    def power_at_zero(self) -> float:
        near, nearer = self.frozen.logpdf(self.quantile(np.array(0.0)) * np.array([1e-9, 1e-10]))
        return 1 + round((near - nearer) / math.log(10), 6) if np.isfinite(nearer) else math.inf

    def logpdf(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            return self.frozen.logpdf(x) - math.log(self._mass)

    def quantile(self, z: Array) -> Array:
        tail = self._mass * np.maximum(ndtr(-np.abs(z)), 1e-15)  # many families fail further out
        return np.where(z < 0, self.frozen.ppf(1 - self._mass + tail), self.frozen.isf(tail))

    def score(self, x: Array) -> Array:
        return -ndtri(np.minimum(self.frozen.sf(x) / self._mass, 1))

    @cached_property
    def grid(self) -> Array:
        """Values so close that the log density is straight between them, in its peaks and across its gaps."""
        quantiles = self.quantile(np.linspace(-7.9, 7.9, 1581))
        bulk = np.linspace(self.quantile(np.array(-3.5)), self.quantile(np.array(3.5)), 1001)
        values = np.unique(np.append(quantiles, bulk))
        return values[(values > self.lower) & (values < self.upper)]

    @cached_property
    def dips(self) -> tuple[float, ...]:
        from scipy.signal import find_peaks

        heights = np.maximum(self.logpdf(self.grid), -700)  # about the log of the smallest float
        found, properties = find_peaks(-heights, prominence=SHALLOW_DIP)
        deepest = found[np.argsort(-properties["prominences"])[:MOST_DIPS]]
        return tuple(self.grid[np.sort(deepest)].tolist())

    @cached_property
    def knots(self) -> Array:
        shoulders = self.quantile(np.linspace(-3, 3, 25)) if self.dips else np.empty(0)
        return np.unique([*super().knots, *self.dips, *shoulders])

    def pymc_arguments(self) -> tuple[str, dict[str, Any]]:
        if self.in_pymc and self._mass == 1:
            return self.in_pymc
        return "Table", {"values": self.grid, "log_densities": np.maximum(self.logpdf(self.grid), -700)}

    def __repr__(self) -> str:
        return f"scipy.stats.{self.label}" + f" cut at {self.lower:g}" * (self._mass < 1)


def is_scipy(given: Any) -> bool:
    """Whether it is a continuous distribution: a frozen one, or one of the newer classes such as stats.Normal."""
    if isinstance(given, type) or "DiscreteDistribution" in (each.__name__ for each in type(given).__mro__):
        return False
    return hasattr(given, "logpdf") and (hasattr(given, "dist") or hasattr(given, "iccdf"))


def from_scipy(given: Any, lowest: float) -> Prior:
    """One of our own families where there is one, with no mass below `lowest`."""
    frozen, family, arguments, label = _frozen(given) if hasattr(given, "dist") else _newer(given)
    if np.ndim(given.support()[0]):
        raise ValueError(f"A prior is one distribution, but scipy.stats.{label} has arrays as its parameters.")
    lower, upper = map(float, given.support())
    if not max(lower, lowest) < upper:
        raise ValueError(f"scipy.stats.{label} is invalid, or lies wholly below {lowest:g}.")
    if family in _BY_MEAN_AND_SD and lower == 0 and upper in (1, math.inf):
        return _BY_MEAN_AND_SD[family](float(frozen.mean()), float(frozen.std()))
    in_pymc = _pymc_arguments(family, arguments, lower, upper)
    lower = max(lower, lowest)
    if family in ("norm", "truncnorm", "halfnorm"):
        if math.isinf(lower) and math.isinf(upper):
            return Normal(arguments["loc"], arguments["scale"])
        return TruncatedNormal(arguments["loc"], arguments["scale"], lower=lower, upper=upper)
    return Uniform(lower, upper) if family == "uniform" else FromScipy(frozen, label, lower, upper, in_pymc)


def _frozen(given: Any) -> tuple[Any, str, dict[str, Any], str]:
    """The distribution, its family, its shapes with loc and scale, and a label."""
    names = [*(given.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    stated = {"loc": 0.0, "scale": 1.0, **dict(zip(names, given.args, strict=False)), **given.kwds}
    arguments = {name: np.asarray(stated[name], dtype=float).tolist() for name in names}
    listed = ", ".join(f"{name}={value:g}" if isinstance(value, float) else name for name, value in arguments.items())
    return given, given.dist.name, arguments, f"{given.dist.name}({listed})"


def _newer(given: Any) -> tuple[Any, str, dict[str, Any], str]:
    methods = {"sf": "ccdf", "ppf": "icdf", "isf": "iccdf", "std": "standard_deviation", "mean": "mean"}
    frozen = SimpleNamespace(logpdf=given.logpdf, **{old: getattr(given, new) for old, new in methods.items()})
    family = {"Normal": "norm", "StandardNormal": "norm", "Uniform": "uniform"}.get(type(given).__name__, "")
    arguments = {"loc": given.mean().tolist(), "scale": frozen.std().tolist()} if family == "norm" else {}
    return frozen, family, arguments, " ".join(str(given).split())


def _pymc_arguments(
    family: str, arguments: dict[str, float], lower: float, upper: float
) -> tuple[str, dict[str, Any]] | None:
    if family == "triang":
        return "Triangular", {"lower": lower, "c": lower + arguments["c"] * arguments["scale"], "upper": upper}
    if family not in _IN_PYMC or arguments["loc"] != 0:
        return None
    name, *keywords = _IN_PYMC[family]
    return name, dict(zip(keywords, (value for key, value in arguments.items() if key != "loc"), strict=True))
