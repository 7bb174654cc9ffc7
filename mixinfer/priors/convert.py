"""From what users pass as a prior, frozen SciPy distributions included, to a Prior."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtr

from mixinfer.priors.base import Prior
from mixinfer.priors.families import Beta, Gamma, LogNormal, Normal, TruncatedNormal, Uniform
from mixinfer.support.validation import Array

PriorLike = Any  # a Prior, a frozen SciPy distribution or a number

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


def _arguments(frozen: Any) -> dict[str, float]:
    """A frozen distribution's shapes, loc and scale, in that order."""
    names = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0.0, "scale": 1.0, **dict(zip(names, frozen.args, strict=False)), **frozen.kwds}
    return {name: float(given[name]) for name in names}


@dataclass(frozen=True, repr=False)
class FromScipy(Prior):
    """A frozen SciPy distribution, cut below at `lower`."""

    frozen: Any
    lower: float = 0.0
    upper: float = math.inf

    @cached_property
    def _mass(self) -> float:
        return float(self.frozen.sf(self.lower))

    @cached_property
    def _moments(self) -> tuple[float, float]:
        if self._mass == 1:
            return float(self.frozen.mean()), float(self.frozen.std())
        values = self.frozen.isf(self._mass * (np.arange(20_000) + 0.5) / 20_000)
        return float(values.mean()), float(values.std())

    mean = property(lambda self: self._moments[0])
    sd = property(lambda self: self._moments[1])

    @property
    def power_at_zero(self) -> float:
        near, nearer = self.frozen.logpdf(self.quantile(np.array(0.0)) * np.array([1e-9, 1e-10]))
        return 1 + round((near - nearer) / math.log(10), 6) if np.isfinite(nearer) else math.inf

    def logpdf(self, x: Array) -> Array:
        return self.frozen.logpdf(x) - math.log(self._mass)

    def quantile(self, z: Array) -> Array:
        tail = self._mass * np.maximum(ndtr(-np.abs(z)), 1e-15)  # many families fail further out
        return np.where(z < 0, self.frozen.ppf(1 - self._mass + tail), self.frozen.isf(tail))

    def pymc_arguments(self) -> tuple[str, dict[str, Any]]:
        arguments = _arguments(self.frozen)
        family, start = self.frozen.dist.name, arguments.pop("loc")
        if family == "triang" and self._mass == 1:
            mode = start + arguments["c"] * arguments["scale"]
            return "Triangular", {"lower": self.lower, "c": mode, "upper": self.upper}
        if family not in _IN_PYMC or start != 0:
            return super().pymc_arguments()
        name, *keywords = _IN_PYMC[family]
        return name, dict(zip(keywords, arguments.values(), strict=True))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value:g}" for name, value in _arguments(self.frozen).items())
        cut = f" cut at {self.lower:g}" if self._mass < 1 else ""
        return f"scipy.stats.{self.frozen.dist.name}({arguments}){cut}"


def _from_scipy(frozen: Any, lowest: float) -> Prior:
    family, arguments = frozen.dist.name, _arguments(frozen)
    lower, upper = map(float, frozen.support())
    if not max(lower, lowest) < upper:
        raise ValueError(f"scipy.stats.{family} with {arguments} is invalid, or lies wholly below {lowest:g}.")
    if family in _BY_MEAN_AND_SD and lower == 0 and upper in (1, math.inf):
        return _BY_MEAN_AND_SD[family](float(frozen.mean()), float(frozen.std()))
    lower = max(lower, lowest)
    if family in ("norm", "truncnorm", "halfnorm"):
        if math.isinf(lower) and math.isinf(upper):
            return Normal(arguments["loc"], arguments["scale"])
        return TruncatedNormal(arguments["loc"], arguments["scale"], lower=lower, upper=upper)
    return Uniform(lower, upper) if family == "uniform" else FromScipy(frozen, lower, upper)


def as_prior(given: PriorLike, what: str, *, lowest: float = 0.0) -> Prior | float:
    """A Prior with no mass below `lowest`, or a known value."""
    if isinstance(given, Real):
        if not (math.isfinite(given) and float(given) >= lowest):
            raise ValueError(f"{what} must be a finite number, {lowest:g} or more, not {given}.")
        return float(given)
    if isinstance(given, Normal) and math.isfinite(lowest):
        return TruncatedNormal(given.mean, given.sd, lower=lowest, name=given.name)
    if isinstance(given, Prior):
        if given.lower < lowest:
            raise ValueError(f"{what} cannot be below {lowest:g}, but its prior {given} reaches there.")
        return given
    if hasattr(given, "dist") and hasattr(given, "logpdf"):
        return _from_scipy(given, lowest)
    raise TypeError(
        f"{what} must be a number, a prior such as mi.Gamma(mean, sd), or a frozen continuous SciPy "
        f"distribution, not {given!r}."
    )
