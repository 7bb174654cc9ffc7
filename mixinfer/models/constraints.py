"""HistFactory's constraint terms as priors: each term, times a flat density within the parameter's bounds."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from mixinfer.priors import Gamma, Normal, Prior, TruncatedNormal, Uniform
from mixinfer.support.validation import Array, as_column, one_of

FREE_BOUNDS = (0.0, 10.0)  # pyhf's, for a factor with no constraint
FAR = 8.0  # standard deviations, beyond which a factor's normal prior need not be cut at 0
# The settings that each kind of parameter has, besides its bounds, its inits and whether it is fixed.
OWN_SETTINGS = {
    "alpha": ("auxdata",),
    "lumi": ("auxdata", "sigmas"),
    "staterror": ("auxdata", "sigmas"),
    "shapesys": ("auxdata", "factors"),
    "normfactor": (),
    "shapefactor": (),
}


@dataclass(frozen=True, repr=False)
class FreeFactor(Uniform):
    """A factor with no constraint. Searches start at `mu`, its init, and pseudo-experiments use it."""

    mu: float = 1.0

    @cached_property
    def centre_and_width(self) -> tuple[Any, Any]:
        return np.clip(self.coordinate(np.clip(self.mu, self.lower, self.upper)), -4, 4), 1.0

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.full(shape, self.mu)


@dataclass(frozen=True, repr=False)
class CutGamma(Prior):
    """The gamma prior `uncut`, within two finite bounds."""

    uncut: Gamma
    lower: float = 0.0
    upper: float = 10.0

    def __post_init__(self) -> None:
        if not self._mass(0) > 1e-9:
            raise ValueError(f"The prior {self} has next to no probability within its bounds.")

    @cached_property
    def _scale(self) -> float:
        return self.uncut.mean / self.uncut.shape

    def _mass(self, moment: int) -> float:
        below = special.gammainc(self.uncut.shape + moment, np.array([self.lower, self.upper]) / self._scale)
        return float(below[1] - below[0])

    mean = property(lambda self: self.uncut.mean * self._mass(1) / self._mass(0))

    @property
    def sd(self) -> float:  # type: ignore[override]
        square = (self.uncut.mean**2 + self.uncut.sd**2) * self._mass(2) / self._mass(0)
        return math.sqrt(max(square - self.mean**2, 0))

    @property
    def power_at_zero(self) -> float:
        return self.uncut.power_at_zero if self.lower == 0 else math.inf

    def logpdf(self, x: Array) -> Array:
        return self.uncut.logpdf(x) - math.log(self._mass(0))

    def quantile(self, z: Array) -> Array:
        shape, tail = self.uncut.shape, self._mass(0) * special.ndtr(-np.abs(z))
        low = special.gammaincinv(shape, special.gammainc(shape, self.lower / self._scale) + tail)
        high = special.gammainccinv(shape, special.gammaincc(shape, self.upper / self._scale) + tail)
        return np.clip(np.where(z < 0, low, high) * self._scale, self.lower, self.upper)

    def __repr__(self) -> str:
        return f"{self.uncut} cut to [{self.lower:g}, {self.upper:g}]"


class Settings:
    """What a measurement states about one parameter of `size` entries, checked as pyhf checks it."""

    def __init__(self, stated: Mapping[str, Any], kind: str, size: int) -> None:
        self.kind, self.fixed, self._lists = kind, stated.get("fixed"), {}
        if not isinstance(self.fixed, bool | None):
            raise ValueError(f"fixed must be true or false, not {self.fixed!r}.")
        for key, values in stated.items():
            one_of(key, ("name", "fixed", "inits", "bounds", *OWN_SETTINGS[kind]), "setting")
            if key in ("name", "fixed"):
                continue
            if not isinstance(values, Sequence | np.ndarray) or len(values) != size:
                raise ValueError(f"{key} must be a list of length {size}, not {values!r}.")
            self._lists[key] = _intervals(values) if key == "bounds" else as_column(values, key).tolist()

    def entry(self, key: str, index: int, default: Any) -> Any:
        return self._lists[key][index] if key in self._lists else default

    def init(self, index: int) -> float:
        default = self.entry("auxdata", 0, 1.0) if self.kind == "lumi" else float(self.kind != "alpha")
        return self.entry("inits", index, default)

    def prior(self, index: int, relative_sd: float) -> Prior | None:
        """One entry's prior, or None if it is held at its init. Only per-bin kinds use `relative_sd`."""
        if self.fixed:
            return None
        if self.kind in ("normfactor", "shapefactor"):
            lower, upper = self.entry("bounds", index, FREE_BOUNDS)
            return FreeFactor(lower, upper, self.init(index))
        if self.kind == "alpha":
            return self._normal(index, self.entry("auxdata", index, 0.0), 1.0, -math.inf)
        if self.kind == "lumi" and "sigmas" not in self._lists:
            raise ValueError("The measurement must give its sigmas, or fix it.")
        # pyhf holds a bin with no uncertainty, unless told not to; then it gives it one of 100%.
        if self.kind != "lumi" and not relative_sd and self.fixed is None:
            return None
        if self.kind == "shapesys":
            return self._gamma(index, (relative_sd or 1.0) ** -2)
        mean, sd = self.entry("auxdata", index, 1.0), self.entry("sigmas", index, relative_sd or 1.0)
        return self._normal(index, mean, sd, -math.inf if mean > FAR * sd else 0.0) if sd else None

    def _normal(self, index: int, mean: float, sd: float, lowest: float) -> Prior:
        lower, upper = self.entry("bounds", index, (lowest, math.inf))
        if math.isinf(lower) and math.isinf(upper):
            return Normal(mean, sd)
        return TruncatedNormal(mean, sd, lower=lower, upper=upper)

    def _gamma(self, index: int, events: float) -> Prior:
        shape, rate = self.entry("auxdata", index, events) + 1, self.entry("factors", index, events)
        if shape < 1 or rate <= 0:
            raise ValueError("Its auxdata must be 0 or more, and its factors above 0.")
        gamma = Gamma(shape / rate, math.sqrt(shape) / rate)
        if "bounds" not in self._lists:
            return gamma
        lower, upper = self._lists["bounds"][index]
        return CutGamma(gamma, max(lower, 0.0), upper)


def _intervals(values: Any) -> list[Any]:
    for pair in values:
        if np.shape(pair) != (2,) or not np.diff(as_column(pair, "bounds"))[0] > 0:
            raise ValueError(f"Each of its bounds must be [lower, upper], in that order, not {pair!r}.")
    return np.asarray(values, dtype=float).tolist()
