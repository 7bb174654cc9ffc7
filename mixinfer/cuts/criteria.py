"""What a cut is judged by, from the expected signal s and background b that pass it."""

from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from mixinfer.cuts.intervals import average_upper_limit, feldman_cousins
from mixinfer.support.validation import Array

# Counts this large are normal to 1 part in 10⁵, so the limits over a larger variance follow by a change of unit.
_NORMAL_COUNT = 1e10


@dataclass(frozen=True)
class Criterion:
    """What the cut optimizes, at which confidence level, and which uncertainties its limits allow for."""

    LABELS: ClassVar = {
        "mrf": "model rejection factor",
        "s/sqrt(b)": "s/√b",
        "discovery": "median discovery significance",
    }

    name: str
    cl: float
    b_uncertainty: float | None = None
    statistical_only: bool = False

    def __post_init__(self) -> None:
        given = self.b_uncertainty
        if given is not None and not (isinstance(given, Real) and 0 <= given <= 1):
            raise ValueError(f"b_uncertainty must be a share of b from 0 to 1 (0.1 for 10%), not {given}.")
        if self.statistical_only and given:
            raise ValueError("Statistical-only limits take the background as known. Leave out its uncertainty.")

    @property
    def label(self) -> str:
        """The criterion in words."""
        return self.LABELS[self.name]

    def b_variance(self, b: Any, simulation_variance: Any) -> Any:
        """The variance of b that the limits allow for, given that of the finite simulation and its variations."""
        return 0 * b if self.statistical_only else ((self.b_uncertainty or 0) * b) ** 2 + simulation_variance

    def value(self, s: Any, b: Any, simulation_variance: Any) -> Any:
        """The criterion for positive s and b. The MRF is interpolated, for speed."""
        if self.name == "s/sqrt(b)" and self.b_uncertainty is None:
            return s / np.sqrt(b)  # mere shapes have no scale on which to add a variance
        variance = self.b_variance(b, simulation_variance)
        if self.name == "mrf":
            return _tabulated_average_limit(b + variance, self.cl) / s
        if self.name == "s/sqrt(b)":
            return s / np.sqrt(b + variance)
        return discovery_significance(s, b, variance)


def discovery_significance(s: ArrayLike, b: ArrayLike, b_variance: ArrayLike) -> Array:
    """The median significance of s over b, from the likelihood ratio at the expected count.

    With b known, Z² = 2 ((s + b) log(1 + s/b) − s). An uncertain b is profiled as if a control count had
    measured it with that variance.
    """
    s, b = np.asarray(s), np.asarray(b)
    spread = np.maximum(np.divide(b_variance, b), 1e-100)  # the limit of a known b, without a division by 0
    signal_region = (s + b) * np.log1p(s / (b + spread * (s + b)))
    control_region = b / spread * np.log1p(s * spread / (b * (1 + spread)))
    return np.sqrt(2 * np.maximum(signal_region - control_region, 0))


def interval_with_uncertain_background(n: ArrayLike, b: float, b_variance: float, cl: float) -> Array:
    """Feldman-Cousins limits, stacked (lower, upper), where b has the given variance.

    Averaged over b, the count has mean s + b and variance s + b + σ². So n + σ² has the mean and variance of
    a Poisson count over a known background b + σ². Limits are interpolated between whole values of σ².
    """
    if (unit := _unit(b + b_variance)) > 1:
        count = np.maximum(np.round(_NORMAL_COUNT + np.subtract(n, b) / unit), 0)
        return unit * np.array(feldman_cousins(count, _NORMAL_COUNT, cl))
    shift, fraction = divmod(b_variance, 1)
    below, above = (np.array(feldman_cousins(np.add(n, k), b + k, cl)) for k in (shift, shift + 1))
    return below + fraction * (above - below)


def average_limit_with_uncertain_background(b: float, b_variance: float, cl: float) -> float:
    """The mean upper end of `interval_with_uncertain_background`, over experiments with no signal."""
    unit = _unit(b + b_variance)
    return unit * average_upper_limit((b + b_variance) / unit**2, cl)


def _unit(variance: float) -> float:
    return max(variance / _NORMAL_COUNT, 1) ** 0.5


def with_uncertain_signal(limit: Any, best: Any, relative: float, covariance: float, cl: float) -> Any:
    """A limit on the passing events, moved away from their `best` estimate to allow for an uncertain efficiency.

    The two distances add in quadrature: the count's, and that of a log-normal efficiency of this `relative` error.
    `covariance` is that of the efficiency's relative change with b.
    """
    z, side = ndtri((1 + cl) / 2), np.where(limit > best, 1, -1)
    squared = (limit - best) ** 2 + (limit * np.expm1(side * z * relative)) ** 2 + 2 * z**2 * limit * max(covariance, 0)
    return np.maximum(best + side * np.sqrt(squared), 0) if relative else limit


def _tabulated_average_limit(b: Array, cl: float) -> Array:
    """The average limit is nearly linear in √(b + 1)."""
    nodes, limits = _limit_table(cl)
    return np.interp(np.sqrt(b + 1), nodes, limits)


@cache
def _limit_table(cl: float) -> tuple[Array, Array]:
    # Dense where the limit bends, for an error below 1%. The last node carries its straight line on.
    nodes = np.concatenate([np.geomspace(1, 5, 16), [6.5, 9, 15, 30]])
    limits = average_upper_limit(nodes**2 - 1, cl)
    slope = (limits[-1] - limits[-2]) / (nodes[-1] - nodes[-2])
    return np.append(nodes, 1e100), np.append(limits, slope * 1e100)
