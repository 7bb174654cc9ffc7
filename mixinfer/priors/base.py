"""What every prior offers to the integrators."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from mixinfer.support.validation import Array

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_KNOT_SCORES = np.array([1.1, 2.2, 3.4, 4.8, 6.4, 8, 10, 13, 20, 37])  # past 37σ, a tail underflows


def standard_normal_log_density(v: Array) -> Array:
    return -0.5 * v * v - LOG_ROOT_TWO_PI


class Prior(ABC):
    """A distribution, together with a coordinate v in which it is roughly normal.

    Integrals run over v. By default v is the probit of a value bounded on both sides, the cube root of one
    bounded on one side, and else the value itself. Parameters may be columns, for many priors at once.
    """

    name: str | None = None
    mean: Any
    sd: Any
    lower: float = 0.0
    upper: float = math.inf
    proper: bool = True
    counted: bool = False  # whether its auxiliary measurement acts through log x, as a count does, and not through x

    @abstractmethod
    def logpdf(self, x: Array) -> Array:
        """Log density of values within the bounds."""

    @abstractmethod
    def quantile(self, z: Array) -> Array:
        """The value whose normal score is `z`, which keeps its precision far out in both tails."""

    def score(self, x: Array) -> Array:
        """The normal score of a value, which undoes `quantile`."""
        z = np.zeros(np.broadcast_shapes(np.shape(x), np.shape(self.mean)))
        for step in 32 * 0.5 ** np.arange(45):
            z += np.where(self.quantile(z.clip(-37, 37)) < x, step, -step)
        return np.where(x <= self.lower, -np.inf, np.where(x >= self.upper, np.inf, z))

    @property
    def dips(self) -> tuple[float, ...]:
        """The values that separate the density's peaks, if it has several."""
        return ()

    def log_constraint(self, x: Array) -> Array:
        """The term that stands for this prior in a profile likelihood."""
        return self.logpdf(x)

    @property
    def measured(self) -> Any:
        """About where that term is highest."""
        return getattr(self, "mu", self.mean)

    def pymc_arguments(self) -> tuple[str, dict[str, Any]]:
        """The name and the arguments of the same distribution in PyMC."""
        raise ValueError(f"PyMC has no counterpart of the prior {self}; use Gamma, LogNormal or Beta.")

    @property
    def is_free(self) -> bool:
        """Whether it says nothing but the range."""
        return not self.proper

    @property
    def power_at_zero(self) -> float:
        """k, where the density is like x^(k − 1) near 0; infinite if it vanishes faster than any power."""
        return 1.0 if self.lower <= 0 else math.inf

    @property
    def lowest_coordinate(self) -> float:
        return 0.0 if math.isinf(self.lower) != math.isinf(self.upper) else -math.inf

    def value(self, v: Array) -> Array:
        if math.isfinite(self.lower) and math.isfinite(self.upper):
            return self.lower + (self.upper - self.lower) * ndtr(v)
        if math.isfinite(self.lower):
            return self.lower + v * v * v
        return self.upper - v * v * v if math.isfinite(self.upper) else v

    def coordinate(self, x: Array) -> Array:
        if math.isfinite(self.lower) and math.isfinite(self.upper):
            return np.clip(ndtri((x - self.lower) / (self.upper - self.lower)), -37, 37)
        if math.isfinite(self.lower):
            return np.cbrt(x - self.lower)
        return np.cbrt(self.upper - x) if math.isfinite(self.upper) else x

    def log_density(self, v: Array, x: Array) -> Array:
        """Log density of the coordinate `v`, whose value is `x`; NaN or −inf outside its range."""
        inside = self.logpdf(np.clip(x, np.nextafter(self.lower, np.inf), np.nextafter(self.upper, -np.inf)))
        if math.isfinite(self.lower) and math.isfinite(self.upper):
            return inside + standard_normal_log_density(v) + math.log(self.upper - self.lower)
        return inside + 2 * np.log(v) + math.log(3) if self.lowest_coordinate == 0 else inside

    @cached_property
    def centre_and_width(self) -> tuple[Any, Any]:
        """Where the coordinate lies, roughly."""
        low, middle, high = (self.coordinate(self.quantile(np.array(z))) for z in (-1.0, 0.0, 1.0))
        return middle, abs(high - low) / 2

    @cached_property
    def knots(self) -> Array:
        """Values between which the density is smooth enough for one quadrature panel."""
        with np.errstate(all="ignore"):
            values = self.quantile(np.concatenate([-_KNOT_SCORES[::-1], [0], _KNOT_SCORES]))
        values = np.append(values, [self.lower, self.upper])
        return np.unique(np.clip(values[np.abs(values) < 1e100], self.lower, self.upper))

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.quantile(rng.standard_normal(shape))

    def __repr__(self) -> str:
        if np.size(self.mean) > 1:
            return f"{type(self).__name__} (one for each of {np.size(self.mean)})"
        return f"{type(self).__name__}({np.ravel(self.mean)[0]:.6g} ± {np.ravel(self.sd)[0]:.4g})"
