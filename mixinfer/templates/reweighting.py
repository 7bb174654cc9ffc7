"""A Reweight's effect on the log yields as a Chebyshev series, so that no integrator calls the user's function."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.polynomial import chebyshev

from mixinfer.likelihood import Parameter
from mixinfer.likelihood.modifiers import Series
from mixinfer.priors import Prior, as_prior
from mixinfer.results.findings import Finding
from mixinfer.samples import Reweight, Sample
from mixinfer.support.validation import Array
from mixinfer.templates.binning import Binning
from mixinfer.templates.sums import ratio

REACH = 5.0  # in the prior's standard deviations, where it has no bound
FIRST_DEGREE, MOST_DEGREE = 16, 256  # a smooth function converges long before the second, and a step never does
AIM, ACCEPTABLE = 1e-6, 3e-3  # relative errors of a yield
FLOOR = 1e-9  # no factor can reach 0: this is the least for a bin, relative to that of the whole sample
SLIGHT = 1e-4  # a bin whose factor is below this, on the same scale, only has to stay slight
UNCOUNTED_ERROR = 0.1  # of the yields, from finite simulation, beyond what the nominal weights give
OTHER_UNITS = 1e3  # factors that never come this near to 1 are more likely whole weights
CANCELLING = 0.1  # Σw over Σ|w|, below which the ratio of two sums is mostly noise


class Tabulated:
    """The yields of a `sample` in its bins, at Chebyshev's nodes in the parameter."""

    def __init__(self, name: str, reweight: Reweight, sample: Sample, binning: Binning) -> None:
        prior = as_prior(reweight.prior, "Its prior", lowest=-math.inf)
        if not isinstance(prior, Prior) or not prior.proper:
            raise ValueError(
                f"It needs a proper prior, such as mi.Uniform(1.5, 3.5) or mi.Normal(2, 0.2), not {prior}."
            )
        own = np.array([prior.lower, prior.upper])
        lower, upper = np.where(np.isfinite(own), own, prior.quantile(np.array([-REACH, REACH]))).tolist()
        self.parameter, self._reweight = Parameter(name, prior, shared=True, bounds=(lower, upper)), reweight
        self._weights, self._bins, self._size = sample.weights, binning.index(sample.scores), len(binning)
        self._nominal, self._seen = self._sums(sample.weights), dict[float, Array]()
        self.series = Series((name,), lower, upper, self._coefficients())

    def _sums(self, weights: Array) -> Array:
        """Σw, Σw² and Σ|w| in each bin."""
        return np.array([np.bincount(self._bins, each, self._size) for each in (weights, weights**2, np.abs(weights))])

    def _at(self, nodes: Array) -> Array:
        """The sums with shape (3, nodes, bins), for nodes from −1 to 1."""
        lower, upper = self.parameter.bounds
        values = (lower + (upper - lower) * (1 + nodes.round(14)) / 2).clip(lower, upper).tolist()
        for value in (value for value in values if value not in self._seen):
            self._seen[value] = self._sums(self._weights * np.asarray(self._reweight.factors(value)))
            if not self._seen[value][0].sum() > 0:
                raise ValueError(f"It leaves no events at {value:.4g}. Narrow its prior's range.")
        return np.array([self._seen[value] for value in values]).swapaxes(0, 1)

    def _log_factors(self, nodes: Array) -> tuple[Array, Array]:
        """On each bin, and on the whole sample."""
        (yields, _, sizes), (nominal, _, nominal_sizes) = self._at(nodes), self._nominal
        whole = yields.sum(axis=1, keepdims=True) / nominal.sum()
        cancelling = (nominal < CANCELLING * nominal_sizes) | (yields < CANCELLING * sizes).any(axis=0)
        factors = np.where(cancelling, ratio(sizes, nominal_sizes, whole), ratio(yields, nominal, whole))
        logs = np.log(factors + FLOOR * whole), np.log(whole)
        return (logs[0] - logs[1], 0 * whole) if self._reweight.keep_total else logs

    def _coefficients(self) -> Array:
        """The nodes are doubled until the series from every other one gives the rest."""
        degree = FIRST_DEGREE
        while True:
            nodes = chebyshev.chebpts2(degree + 1)
            logs, whole = self._log_factors(nodes)
            coarse = chebyshev.chebval(nodes, chebyshev.chebfit(nodes[::2], logs[::2], degree // 2)).T
            floor = whole + math.log(SLIGHT)
            errors = np.abs(np.logaddexp(coarse, floor) - np.logaddexp(logs, floor))
            if errors.max() <= AIM or degree >= MOST_DEGREE:
                break
            degree *= 2
        # What is left counts by the share of the sample that it is in.
        shares = np.abs(self._nominal[0]) * np.exp(np.maximum(coarse, logs) - whole) / self._nominal[0].sum()
        if (left := np.sqrt((shares * errors**2).sum(axis=1))).max() > ACCEPTABLE:
            raise ValueError(
                f"The yields do not change smoothly near {sorted(self._seen)[left.argmax()]:.4g}. Smooth any step in "
                "its function, narrow its prior's range, or use mi.scan with one model for each value."
            )
        found = chebyshev.chebfit(nodes, logs, degree).T
        tails = np.cumsum(np.abs(found[:, ::-1]), axis=1)[:, ::-1]
        # The dropped terms add up to a tenth of the aim at most.
        return np.where(tails > AIM / 10, found, 0)[:, : max(np.count_nonzero(tails.max(axis=0) > AIM / 10), 2)]

    @property
    def slope(self) -> Array:
        """The change of the log yields for one standard deviation of the prior."""
        lower, upper = self.parameter.bounds
        ends = self.parameter.bounded_prior.quantile(np.array([-1.0, 1.0]))
        return chebyshev.chebval(2 * (ends - lower) / (upper - lower) - 1, self.series.coefficients.T) @ [-0.5, 0.5]

    def findings(self, component: str, exact: bool) -> Iterator[Finding]:
        name, values = self.parameter.name, list(self._seen)
        yields, variances, _ = np.array(list(self._seen.values())).swapaxes(0, 1)
        whole = yields.sum(axis=1) / self._nominal[0].sum()
        if not self._reweight.keep_total and (whole.min() > OTHER_UNITS or whole.max() < 1 / OTHER_UNITS):
            message = (
                f"The reweighting {name!r} multiplies {component} by {whole.min():.2g} to {whole.max():.2g}, and never "
                "by anything near 1. Its function must give factors on the sample's weights, not new weights."
            )
            yield Finding("reweight", message)
        counted = ratio(self._nominal[1], self._nominal[0] ** 2)
        uncounted = (ratio(variances, yields**2) - counted).clip(0, 1)
        errors = np.sqrt((np.abs(yields) * uncounted).sum(axis=1) / np.abs(yields).sum(axis=1))
        if not exact and errors.max() > UNCOUNTED_ERROR:
            message = (
                f"At {name} = {values[errors.argmax()]:.4g}, few simulated events carry the weight of {component}: its "
                f"bins have errors of about {errors.max():.0%} beyond those of the nominal weights, which are the ones "
                "integrated out. Simulate more, or narrow the range."
            )
            yield Finding("reweight", message)
