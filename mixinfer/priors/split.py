"""A normal prior with a different width on each side."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from mixinfer.priors.base import Prior, standard_normal_log_density
from mixinfer.priors.families import normal_power_at_zero
from mixinfer.support.validation import Array


@dataclass(frozen=True, repr=False)
class SplitNormal(Prior):
    """Two halves of normal densities that meet at their peak, `mu`."""

    mu: float
    below: float
    above: float

    lower = -math.inf
    mean = property(lambda self: self.mu + math.sqrt(2 / math.pi) * (self.above - self.below))
    sd = property(lambda self: math.sqrt((1 - 2 / math.pi) * (self.above - self.below) ** 2 + self.above * self.below))
    power_at_zero = property(lambda self: normal_power_at_zero(self.mu, self.below))

    def logpdf(self, x: Array) -> Array:
        widths = np.where(x < self.mu, self.below, self.above)
        return standard_normal_log_density((x - self.mu) / widths) - math.log((self.below + self.above) / 2)

    def quantile(self, z: Array) -> Array:
        whole = self.below + self.above
        sign = np.where(log_ndtr(z) < math.log(self.below / whole), 1.0, -1.0)
        widths = np.where(sign > 0, self.below, self.above)
        return self.mu + sign * widths * ndtri_exp(log_ndtr(sign * z) + np.log(whole / widths / 2))

    def pymc_arguments(self) -> tuple[str, dict[str, Any]]:
        steps = np.linspace(0, 10, 400)
        values = self.mu + np.concatenate([-self.below * steps[:0:-1], self.above * steps])
        return "Table", {"values": values, "log_densities": self.logpdf(values)}

    def __repr__(self) -> str:
        return f"SplitNormal({self.mu:.6g} −{self.below:.4g} +{self.above:.4g})"
