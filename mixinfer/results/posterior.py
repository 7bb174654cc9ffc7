"""A curve times a prior on the signal: credible limits and intervals."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.priors import PowerLaw, Prior, PriorLike, as_prior
from mixinfer.priors.improper import Density
from mixinfer.results.quadrature import POINTS, WEIGHTS, Integrals, expectation, log_integrand
from mixinfer.results.table import Table
from mixinfer.support.validation import Array, probability

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FAINT_TAIL = 0.01  # of the posterior, in the upper half of its range
_FINE = np.linspace(0, 1, 257)
_POWERS = np.arange(1, len(POINTS) + 1)
# From the density at a panel's points to its integral up to each of the fine points.
_RUNNING = (_FINE[:, None] ** _POWERS / _POWERS) @ np.linalg.inv(np.vander(POINTS, increasing=True))


class ImproperPosterior(ValueError):
    """The likelihood falls too slowly for this prior to give a limit."""


def signal_prior(given: PriorLike, bounds: tuple[float, float], *, signed: bool = False) -> Prior:
    """The prior that `given` stands for: a function is a density, and None is flat, from 0 unless `signed`."""
    if given is None:
        return Density(None, bounds[0] if signed else max(bounds[0], 0.0), bounds[1])
    if callable(given) and not hasattr(given, "logpdf"):
        return Density(given, *bounds)
    prior = as_prior(given, "The prior on the signal", lowest=-math.inf)
    if not isinstance(prior, Prior):
        raise TypeError("A posterior needs a distribution as its prior, not one value.")
    if prior.lower >= bounds[1] or prior.upper <= bounds[0]:
        raise ValueError(f"The prior {prior} lies outside the curve's range, {bounds[0]:g} to {bounds[1]:g}.")
    return prior


def weigh(table: Table, prior: Prior, log_function: Any = None) -> Integrals:
    """∫ L · prior over the table's bounds; or the same for `log_function` in place of log L."""
    knots = np.concatenate([table.knots, prior.knots if prior.proper else []])
    if isinstance(prior, Density) and prior.function is not None:  # it could have its mass anywhere
        first, last = table.nodes[[0, -1]]
        far = np.geomspace(1, 1e3, 300) * (last - first)
        knots = np.concatenate([knots, np.linspace(first, last, 1000), first + far, last - far])
    return expectation(log_function or table, prior, np.clip(knots, *table.bounds)[None], 1e-5)


def mass_past_the_nodes(table: Table, prior: Prior) -> Array:
    """The values that hold a share of the posterior, but at which log L is only roughly known.

    There are none if all of them together could change a result by far less than the table's own error.
    """
    integrals = weigh(table, prior)
    starts, widths = integrals.starts[0], integrals.widths[0]
    values = log_integrand(table, prior, starts, widths)[0]
    masses = np.exp(values - max(integrals.log_values[0, 0], -1e300)) @ WEIGHTS * widths
    middles = prior.value(starts + widths / 2)
    # A tail that has become a power law goes on as one.
    steep = np.abs(table.end_slopes[0])[(middles > table.nodes[0]) * 1] > 3
    far = ~table.covers(middles) & steep & (masses > 1e-7)
    return middles[far & (masses[far].sum() > np.clip(table.error(table.depth)[0] / 100, 1e-4, 1e-3))]


def _ended(table: Table, prior: Prior) -> Table:
    """The table up to its last node, if its level tail is so faint that it hardly matters where that is."""
    whole, half = (replace(table, bounds=(table.bounds[0], end)) for end in table.nodes[-1] * np.array([1, 0.5]))
    if not half.bounds[1] > max(table.bounds[0], 0):
        return table
    lost = weigh(whole, prior).log_values - weigh(half, prior).log_values
    return whole if (lost < FAINT_TAIL).all() else table


class Posteriors:
    """The posteriors of all the experiments in a table.

    `tail_power` is k where L falls like t^−k. It is known from the priors, even past the table's end.
    """

    def __init__(self, table: Table, prior: PriorLike = None, tail_power: float = math.inf) -> None:
        self.table, self.prior = table, signal_prior(prior, table.bounds)
        self._unbounded = math.isinf(min(table.bounds[1], self.prior.upper))
        if not self.prior.proper and math.isinf(tail_power) and table.levels_off.any():
            self.table = table = _ended(table, self.prior)
        self.integrals = weigh(table, self.prior)
        if not np.isfinite(self.integrals.log_values).all():
            raise ValueError(f"The prior ({self.prior}) has no mass where the likelihood has any.")
        starts, widths = self.integrals.starts[0], self.integrals.widths[0]
        order = np.argsort(starts)[widths[np.argsort(starts)] > 0]
        self._starts, self._widths = starts[order], widths[order]
        values = log_integrand(table, self.prior, self._starts, self._widths)
        self._densities = np.exp(values - self.integrals.log_values[..., None]) * self._widths[:, None]
        self._cumulative = np.pad(np.cumsum(self._densities @ WEIGHTS, axis=1), ((0, 0), (1, 0)))
        self._points = self.prior.value(self._starts[:, None] + self._widths[:, None] * POINTS)
        self._falling = self._points[0, 0] > self._points[-1, -1]  # bounded above only
        flat = isinstance(self.prior, Density) and self.prior.function is None
        exponent = self.prior.exponent if isinstance(self.prior, PowerLaw) else 0.0 if flat else -math.inf
        # The posterior falls like t to the minus this.
        self._falloff = tail_power - exponent if math.isinf(table.bounds[1]) else math.inf
        if not self.prior.proper:
            self._require_proper()

    def _require_proper(self) -> None:
        if self.table.bounds[0] == 0:
            tiny = np.array([1e-60 * self.table.nodes[-1]])  # a mass that is finite has none left so near 0
            with np.errstate(divide="ignore"):
                mass = self.table(tiny) + self.prior.logpdf(tiny) + np.log(tiny) - self.integrals.log_values
            if (mass > -20).any():
                raise ImproperPosterior(
                    "There is no limit with this prior: its mass near 0 is infinite, and L(0) is not 0."
                )
        if self._falloff <= 1 + 1e-9:
            raise ImproperPosterior(
                f"There is no limit under a {self.prior} prior: the efficiency's prior has density at 0, so L "
                "falls too slowly for the posterior to be normalized. Use a LogNormal efficiency, or a proper "
                "prior on the signal. The curve itself is right."
            )
        outermost = (self._densities[:, [0, -1]] @ WEIGHTS)[:, :: -1 if self._falling else 1]
        if (outermost[:, np.isinf(self.table.bounds) & np.isinf([self.prior.lower, self.prior.upper])] > 1e-4).any():
            raise ImproperPosterior(
                f"There is no limit with the prior {self.prior}: L falls too slowly for the posterior to be "
                "normalized. Use a proper prior on the signal. The curve itself is right."
            )

    def quantiles(self, levels: Array) -> Array:
        """Shape (experiments, levels)."""
        targets = (1 - levels if self._falling else levels) * self._cumulative[:, -1:]
        rows = np.arange(len(targets))[:, None]
        panel = (self._cumulative[:, None, 1:-1] < targets[..., None]).sum(axis=2)
        running = self._densities[rows, panel] @ _RUNNING.T - (targets - self._cumulative[rows, panel])[..., None]
        step = (running[..., 1:-1] < 0).sum(axis=2, keepdims=True)
        before, after = (np.take_along_axis(running, step + shift, axis=2)[..., 0] for shift in (0, 1))
        part = np.clip(-before / np.maximum(after - before, 1e-300), 0, 1)
        v = self._starts[panel] + self._widths[panel] * (step[..., 0] + part) * _FINE[1]
        return np.clip(self.prior.value(v), *self.table.bounds)

    def means(self) -> Array:
        parts = self._densities * self._points @ WEIGHTS
        # A tail too faint to move a limit can still carry the mean.
        unending = (np.abs(parts[:, -1]) > 1e-4 * np.abs(parts).sum(axis=1)) & (not self.prior.proper)
        unending &= self._unbounded and math.isinf(self._falloff)
        return np.where(unending | (self._falloff <= 2 + 1e-9), np.inf, parts.sum(axis=1))


class Posterior:
    """The posterior of the signal, from :meth:`Curve.posterior`. Its limits and intervals are credible ones."""

    def __init__(self, posteriors: Posteriors, parameter: str) -> None:
        self._posteriors, self.parameter, self.prior = posteriors, parameter, posteriors.prior

    def quantile(self, level: ArrayLike) -> Any:
        """The value with probability `level` below it; arrays too.

        Parameters
        ----------
        level
            A probability between 0 and 1, or an array of them.

        Returns
        -------
        float or numpy.ndarray
            The signal, in the shape of `level`.
        """
        levels = np.asarray(level, dtype=float)
        for each in levels.flat:
            probability(each)
        return self._posteriors.quantiles(levels.ravel())[0].reshape(levels.shape)[()]

    def upper_limit(self, level: float = 0.9) -> float:
        """The credible upper limit.

        Parameters
        ----------
        level
            The level of the credible limit, between 0 and 1.

        Returns
        -------
        float
            The signal below which the posterior holds the probability `level`.
        """
        return float(self.quantile(probability(level)))

    def interval(self, level: float = 0.68, *, shortest: bool = False) -> tuple[float, float]:
        """The credible interval with equal tails, or the shortest one, which may start at 0.

        Parameters
        ----------
        level
            The probability within the interval.
        shortest
            Whether to give the shortest interval, in place of that which leaves out the same probability on each side.

        Returns
        -------
        lower, upper
            The ends of the interval.
        """
        outside = 1 - probability(level)
        if not shortest:
            return float(self.quantile(outside / 2)), float(self.quantile(1 - outside / 2))
        below = np.linspace(0, outside, 1001)
        lows, highs = (self._posteriors.quantiles(below + shift)[0] for shift in (0, level))
        best = np.argmin(highs - lows)
        return float(lows[best]), float(highs[best])

    @property
    def median(self) -> float:
        """The signal with half of the posterior below it."""
        return self.upper_limit(0.5)

    @property
    def mean(self) -> float:
        """The posterior's mean signal."""
        return float(self._posteriors.means()[0])

    def pdf(self, values: ArrayLike) -> Any:
        """The posterior density; arrays too.

        Parameters
        ----------
        values
            The signal, as a number or an array.

        Returns
        -------
        float or numpy.ndarray
            The probability for each unit of signal, in the shape of `values`.
        """
        table, at = self._posteriors.table, np.asarray(values, dtype=float)
        inside = np.clip(at.ravel(), max(table.bounds[0], self.prior.lower), min(table.bounds[1], self.prior.upper))
        with np.errstate(divide="ignore"):
            log_density = table(inside)[0] + self.prior.logpdf(inside) - self._posteriors.integrals.log_values[0]
        return np.where(inside == at.ravel(), np.exp(log_density), 0).reshape(at.shape)[()]

    def plot(self, ax: Axes | None = None, *, level: float = 0.9) -> Axes:
        """Draw the density, shaded up to the credible upper limit.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.
        level
            The level of the credible limit, between 0 and 1.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.curves import plot_posterior

        return plot_posterior(self, ax, level)

    def __repr__(self) -> str:
        low, high = self.interval()
        return (
            f"Posterior of {self.parameter} (prior: {self.prior}): median {self.median:.4g}, "
            f"68% credible interval {low:.4g} to {high:.4g}, 90% credible upper limit {self.upper_limit():.4g}"
        )
