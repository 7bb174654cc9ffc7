"""Priors that need not integrate to 1."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import xlogy

from mixinfer.priors.base import Prior
from mixinfer.support.validation import Array, positive


class _Improper(Prior):
    proper = False
    sd = math.inf
    typical: float = 1.0
    mean = property(lambda self: self.typical)

    def quantile(self, z: Array) -> Array:
        """There are no quantiles, so these only spread the search around the typical value."""
        return max(self.lower, 0) + self.typical * np.exp(z)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.full(shape, self.typical)


@dataclass(frozen=True, repr=False)
class PowerLaw(_Improper):
    """The improper prior x^exponent on x > 0. Searches start at `typical`, and pseudo-experiments use it."""

    exponent: float
    _: KW_ONLY
    typical: float = 1.0
    name: str | None = None

    def __post_init__(self) -> None:
        positive(self.typical, "The typical value of an improper prior")
        if not self.exponent > -2 / 3:  # else the density of its coordinate, the cube root, does not vanish at 0
            raise ValueError(f"The exponent of a PowerLaw prior must be above −2/3, not {self.exponent}.")

    def logpdf(self, x: Array) -> Array:
        return xlogy(self.exponent, x)

    def __repr__(self) -> str:
        return {0: "flat", -0.5: "Jeffreys"}.get(self.exponent, f"PowerLaw({self.exponent:g})")


class Jeffreys(PowerLaw):
    """The improper prior 1/√x on a Poisson mean.

    Parameters
    ----------
    typical
        The value at which searches start, and which pseudo-experiments take as true.
    name
        Priors with the same name are one parameter in a joint model.
    """

    def __init__(self, *, typical: float = 1.0, name: str | None = None):
        super().__init__(-0.5, typical=typical, name=name)


class Flat(PowerLaw):
    """The improper flat prior on x > 0.

    Parameters
    ----------
    typical
        The value at which searches start, and which pseudo-experiments take as true.
    name
        Priors with the same name are one parameter in a joint model.
    """

    def __init__(self, *, typical: float = 1.0, name: str | None = None):
        super().__init__(0.0, typical=typical, name=name)


@dataclass(frozen=True, repr=False)
class Density(_Improper):
    """A prior on the signal given as a function, up to a constant; None is flat."""

    function: Callable[[Array], Any] | None
    lower: float = 0.0
    upper: float = math.inf

    def logpdf(self, x: Array) -> Array:
        density = np.broadcast_to(1.0 if self.function is None else self.function(x), x.shape)
        if (density < 0).any():
            raise ValueError("A prior given as a function must return a density, which is never negative.")
        return np.log(density)

    @cached_property
    def knots(self) -> Array:
        return np.array([bound for bound in (self.lower, self.upper) if math.isfinite(bound)])

    def __repr__(self) -> str:
        cut = f" up to {self.upper:g}" * (self.upper not in (1, math.inf))
        return f"flat{cut}" if self.function is None else "the given function"
