"""A prior within bounds that are narrower than its own."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from mixinfer.priors.base import Prior
from mixinfer.support.validation import Array

_SCORES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(24)


@dataclass(frozen=True, repr=False)
class Restricted(Prior):
    """`whole` between two bounds. It keeps its density, so the parts of one prior add up to it."""

    whole: Prior
    lower: float = 0.0
    upper: float = np.inf

    @cached_property
    def _edges(self) -> tuple[Array, Array]:
        return self.whole.score(np.array(self.lower)), self.whole.score(np.array(self.upper))

    @cached_property
    def log_mass(self) -> Array:
        """The share of `whole` that lies within the bounds."""
        low, high = self._edges
        near, far = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
        with np.errstate(divide="ignore", invalid="ignore"):
            return near + np.log1p(-np.exp(far - near))

    @cached_property
    def _moments(self) -> tuple[Any, Any]:
        values, weights = self.quantile(_SCORES), _WEIGHTS / _WEIGHTS.sum()
        axis: dict[str, Any] = {"axis": -1, "keepdims": values.ndim > 1}
        mean = (values * weights).sum(**axis)
        return mean, np.sqrt(((values - mean) ** 2 * weights).sum(**axis))

    mean = property(lambda self: self._moments[0])
    sd = property(lambda self: self._moments[1])
    is_free = property(lambda self: self.whole.is_free)

    @property
    def power_at_zero(self) -> float:
        return self.whole.power_at_zero if self.lower <= 0 else np.inf

    def logpdf(self, x: Array) -> Array:
        return self.whole.logpdf(x)

    def quantile(self, z: Array) -> Array:
        low, high = self._edges
        outside = log_ndtr(np.where(z < 0, low, -high))
        distance = ndtri_exp(np.minimum(np.logaddexp(outside, self.log_mass + log_ndtr(-np.abs(z))), -1e-300))
        return np.clip(self.whole.quantile(np.where(z < 0, distance, -distance)), self.lower, self.upper)

    def __repr__(self) -> str:
        return f"{self.whole} cut to [{self.lower:g}, {self.upper:g}]"
