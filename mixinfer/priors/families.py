"""The proper priors."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special
from scipy.special import log_ndtr, ndtr

from mixinfer.priors.base import Prior, standard_normal_log_density
from mixinfer.support.validation import Array, as_counts, positive


@dataclass(frozen=True, repr=False)
class ByMeanAndSd(Prior):
    """A family whose members are named by their mean and standard deviation."""

    mean: Any
    sd: Any
    _: KW_ONLY
    name: str | None = None

    def __post_init__(self) -> None:
        family = type(self).__name__
        if not np.all(np.isfinite(self.sd) & np.greater(self.sd, 0)):
            raise ValueError(
                f"The sd of a {family} prior must be finite and above 0, not {self.sd}. "
                "For a known value, give a plain number."
            )
        if not np.all(np.greater(self.mean, self.lower) & np.less(self.mean, self.upper)):
            raise ValueError(
                f"The mean of a {family} prior must lie between {self.lower:g} and {self.upper:g}, not at {self.mean}."
            )


class Gamma(ByMeanAndSd):
    """A gamma prior, the usual choice for a background's size.

    Parameters
    ----------
    mean, sd
        Its mean and standard deviation.
    name
        Priors with the same name are one parameter in a joint model.
    """

    counted = True

    @cached_property
    def shape(self) -> Any:
        return (self.mean / self.sd) ** 2

    @cached_property
    def _power(self) -> Any:
        # Cube roots are nearly normal. A small shape needs a higher root for its density to vanish at 0.
        return 3 if np.all(self.shape >= 0.5) else np.maximum(3, 1.5 / self.shape)

    @cached_property
    def _log_norm(self) -> Any:
        return self.shape * (np.log(self.shape) - 1) - special.gammaln(self.shape)

    @property
    def power_at_zero(self) -> float:
        return float(self.shape)

    def logpdf(self, x: Array) -> Array:
        ratio = x / self.mean
        return special.xlogy(self.shape - 1, ratio) - self.shape * (ratio - 1) + (self._log_norm - np.log(self.mean))

    def quantile(self, z: Array) -> Array:
        tail = ndtr(-np.abs(z))
        unit = np.where(z < 0, special.gammaincinv(self.shape, tail), special.gammainccinv(self.shape, tail))
        return unit * self.mean / self.shape

    def log_constraint(self, x: Array) -> Array:
        """Below a shape of 1 the density has no maximum, so the term is that of a count of 0."""
        ratio = x / self.mean
        return special.xlogy(np.maximum(self.shape - 1, 0), ratio) - self.shape * (ratio - 1)

    @property
    def measured(self) -> Any:
        return np.maximum(self.shape - 1, 0) / self.shape * self.mean

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.gamma(self.shape, self.mean / self.shape, shape)

    def value(self, v: Array) -> Array:
        return self.mean * v * v * v if isinstance(self._power, int) else self.mean * np.abs(v) ** self._power

    def coordinate(self, x: Array) -> Array:
        return (x / self.mean) ** (1 / self._power)

    def log_density(self, v: Array, x: Array) -> Array:
        # From the ratio alone, a shape of 10¹² loses no digits. But a high power of v could underflow.
        ratio = x / self.mean
        density = np.log(ratio) if isinstance(self._power, int) else self._power * np.log(v)
        density *= self.shape - 1 / self._power
        ratio -= 1
        ratio *= self.shape
        density -= ratio
        density += self._log_norm + np.log(self._power)
        return density

    @cached_property
    def centre_and_width(self) -> tuple[Any, Any]:
        mode = (1 - 1 / (self._power * self.shape)) ** (1 / self._power)
        return mode, mode / np.sqrt(self._power * (self._power * self.shape - 1))

    def pymc_arguments(self) -> tuple[str, dict[str, Any]]:
        return "Gamma", {"alpha": self.shape, "beta": self.shape / self.mean}


class OffSource(Gamma):
    """The background as measured by `count` events in a region with no signal.

    Parameters
    ----------
    count
        The events seen there; 0 works.
    ratio
        That region's expected background over the signal region's.
    prior_count
        The prior before the measurement is b^(prior_count − 1): 0.5 is Jeffreys', 1 is flat.
    name
        Priors with the same name are one parameter in a joint model.
    """

    def __init__(self, count: float, ratio: float, *, prior_count: float = 0.5, name: str | None = None):
        shape = float(as_counts(count, "The off-source count")) + positive(prior_count, "prior_count")
        ratio = positive(ratio, "The ratio of the exposures")
        super().__init__(shape / ratio, math.sqrt(shape) / ratio, name=name)
        self.__dict__.update(count=count, ratio=ratio)

    def __repr__(self) -> str:
        return f"OffSource({{count:g}} events / {{ratio:g}}: {self.mean:.6g} ± {self.sd:.4g})".format(**vars(self))

    def log_constraint(self, x: Array) -> Array:
        """The Poisson likelihood of the count itself."""
        return special.xlogy(self.__dict__["count"], x) - x * self.shape / self.mean

    @property
    def measured(self) -> Any:
        return self.__dict__["count"] / self.shape * self.mean


class OffFactors(OffSource):
    """Factors of mean 1 on yields that `counts` measured, one for each."""

    def __init__(self, counts: Array, sds: Array):
        Gamma.__init__(self, np.ones_like(sds), sds)
        self.__dict__.update(count=counts)

    def __repr__(self) -> str:
        return f"OffFactors({len(self.sd)} counts)"


def normal_power_at_zero(peak: float, sd: float) -> float:
    """From 6σ, its density at 0 moves a limit by under 0.01%, even if a flat prior reaches 10³⁰⁰."""
    return math.inf if np.all(peak >= 6 * sd) else 1.0


class Normal(ByMeanAndSd):
    """A normal prior on the whole line. For b or an efficiency, it is cut at 0.

    Parameters
    ----------
    mean, sd
        Its mean and standard deviation.
    name
        Priors with the same name are one parameter in a joint model.
    """

    lower = -math.inf

    @property
    def power_at_zero(self) -> float:
        return normal_power_at_zero(self.mean, self.sd)

    def logpdf(self, x: Array) -> Array:
        return standard_normal_log_density(self.coordinate(x)) - np.log(self.sd)

    def quantile(self, z: Array) -> Array:
        return self.value(z)

    def score(self, x: Array) -> Array:
        return self.coordinate(x)

    def value(self, v: Array) -> Array:
        return self.mean + self.sd * v

    def coordinate(self, x: Array) -> Array:
        return (x - self.mean) / self.sd

    def log_density(self, v: Array, x: Array) -> Array:
        return standard_normal_log_density(v)

    def pymc_arguments(self) -> tuple[str, dict[str, Any]]:
        return "Normal", {"mu": self.mean, "sigma": self.sd}


STANDARD = Normal(0.0, 1.0)


class LogNormal(ByMeanAndSd):
    """A log-normal prior, the usual choice for a factor that cannot be near 0.

    Parameters
    ----------
    mean, sd
        The mean and standard deviation of the value itself, not of its logarithm.
    name
        Priors with the same name are one parameter in a joint model.
    """

    power_at_zero = math.inf
    lowest_coordinate = -math.inf
    counted = True

    @cached_property
    def logarithm(self) -> Normal:
        """The distribution of the value's logarithm."""
        variance = np.log1p((self.sd / self.mean) ** 2)
        return Normal(np.log(self.mean) - variance / 2, np.sqrt(variance))

    def logpdf(self, x: Array) -> Array:
        log_x = np.log(np.maximum(x, 1e-300))
        return self.logarithm.logpdf(log_x) - log_x

    def quantile(self, z: Array) -> Array:
        return self.value(z)

    def value(self, v: Array) -> Array:
        return np.exp(self.logarithm.value(v))

    def coordinate(self, x: Array) -> Array:
        return self.logarithm.coordinate(np.log(np.maximum(x, 1e-300)))

    def log_density(self, v: Array, x: Array) -> Array:
        return standard_normal_log_density(v)

    def pymc_arguments(self) -> tuple[str, dict[str, Any]]:
        return "LogNormal", self.logarithm.pymc_arguments()[1]


class Beta(ByMeanAndSd):
    """A beta prior, for a share between 0 and 1 such as an efficiency.

    Parameters
    ----------
    mean, sd
        Its mean and standard deviation.
    name
        Priors with the same name are one parameter in a joint model.
    """

    upper = 1.0
    counted = True

    def __post_init__(self) -> None:
        super().__post_init__()
        widest = math.sqrt(self.mean * (1 - self.mean))
        if self.sd >= widest:
            raise ValueError(f"A Beta prior of mean {self.mean} needs an sd below {widest:.4g}, not {self.sd}.")

    @cached_property
    def shapes(self) -> tuple[float, float]:
        size = self.mean * (1 - self.mean) / self.sd**2 - 1
        return self.mean * size, (1 - self.mean) * size

    @property
    def power_at_zero(self) -> float:
        return self.shapes[0]

    def logpdf(self, x: Array) -> Array:
        a, b = self.shapes
        return special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)

    def quantile(self, z: Array) -> Array:
        tail = np.maximum(ndtr(-np.abs(z)), 1e-100)  # SciPy's inverse is unreliable further out
        return np.where(z < 0, special.betaincinv(*self.shapes, tail), special.betainccinv(*self.shapes, tail))

    def log_density(self, v: Array, x: Array) -> Array:
        a, b = self.shapes  # from v, since x rounds to 1 where a small b still puts mass
        edges = (a - 1) * log_ndtr(v) + (b - 1) * log_ndtr(-v)
        return edges - special.betaln(a, b) + standard_normal_log_density(v)

    def pymc_arguments(self) -> tuple[str, dict[str, Any]]:
        return "Beta", dict(zip(("alpha", "beta"), self.shapes, strict=True))


def _require_order(lower: float, upper: float) -> None:
    if not lower < upper:
        raise ValueError(f"A prior's lower bound must be below its upper one, not {lower} and {upper}.")


@dataclass(frozen=True, repr=False)
class TruncatedNormal(Prior):
    """A normal prior cut at 0, or at other bounds.

    Parameters
    ----------
    mu, sigma
        The mean and standard deviation before the cut.
    lower, upper
        The bounds.
    name
        Priors with the same name are one parameter in a joint model.
    """

    mu: float
    sigma: float
    _: KW_ONLY
    lower: float = 0.0
    upper: float = math.inf
    name: str | None = None

    def __post_init__(self) -> None:
        _require_order(self.lower, self.upper)
        positive(self.sigma, "The sigma of a TruncatedNormal prior")
        if not self._mass > 1e-9:
            raise ValueError(f"The prior {self} has next to no probability within its bounds.")

    @cached_property
    def _edges(self) -> Array:
        return (np.array([self.lower, self.upper]) - self.mu) / self.sigma

    @cached_property
    def _mass(self) -> float:
        return float(np.diff(ndtr(self._edges))[0])

    @cached_property
    def _moments(self) -> tuple[float, float]:
        edges = np.clip(self._edges, -40, 40)  # the density is 0 there, and ∞ · 0 would be NaN
        heights = np.exp(standard_normal_log_density(edges)) * [1, -1] / self._mass
        shift = heights.sum()
        return self.mu + self.sigma * shift, self.sigma * math.sqrt(1 + edges @ heights - shift**2)

    mean = property(lambda self: self._moments[0])
    sd = property(lambda self: self._moments[1])

    @property
    def power_at_zero(self) -> float:
        return max(normal_power_at_zero(self.mu, self.sigma), super().power_at_zero)

    def logpdf(self, x: Array) -> Array:
        return standard_normal_log_density((x - self.mu) / self.sigma) - math.log(self.sigma * self._mass)

    def quantile(self, z: Array) -> Array:
        outside = np.where(z < 0, ndtr(self._edges[0]), ndtr(-self._edges[1]))
        distance = special.ndtri(outside + self._mass * ndtr(-np.abs(z)))
        return self.mu + self.sigma * np.where(z < 0, distance, -distance)

    def pymc_arguments(self) -> tuple[str, dict[str, Any]]:
        bounds = {side: getattr(self, side) for side in ("lower", "upper") if math.isfinite(getattr(self, side))}
        return "TruncatedNormal", {"mu": self.mu, "sigma": self.sigma, **bounds}

    def __repr__(self) -> str:
        return f"Normal({self.mu:.6g} ± {self.sigma:.4g}) cut to [{self.lower:g}, {self.upper:g}]"


@dataclass(frozen=True, repr=False)
class Uniform(Prior):
    """A flat prior between two finite bounds.

    Parameters
    ----------
    lower, upper
        The bounds.
    name
        Priors with the same name are one parameter in a joint model.
    """

    lower: float = 0.0
    upper: float = 1.0
    _: KW_ONLY
    name: str | None = None

    def __post_init__(self) -> None:
        _require_order(self.lower, self.upper)
        positive(self.upper - self.lower, "The width of a Uniform prior")

    is_free = True
    mean = property(lambda self: (self.lower + self.upper) / 2)
    sd = property(lambda self: (self.upper - self.lower) / math.sqrt(12))

    def logpdf(self, x: Array) -> Array:
        return np.full(np.shape(x), -math.log(self.upper - self.lower))

    def quantile(self, z: Array) -> Array:
        return self.value(z)

    def pymc_arguments(self) -> tuple[str, dict[str, Any]]:
        return "Uniform", {"lower": self.lower, "upper": self.upper}

    def __repr__(self) -> str:
        return f"Uniform({self.lower:g}, {self.upper:g})"


@dataclass(frozen=True, repr=False)
class FreeFactor(Uniform):
    """A factor with no constraint. Searches start at `mu`, its init, and pseudo-experiments use it."""

    mu: float = 1.0

    @cached_property
    def centre_and_width(self) -> tuple[Any, Any]:
        return np.clip(self.coordinate(np.clip(self.mu, self.lower, self.upper)), -6, 6), 1.0

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.full(shape, self.mu)
