"""Each component's true yields in the bins, as far as its simulation tells them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mixinfer.likelihood import Parameter
from mixinfer.likelihood.modifiers import ONE, Modifier, Morph, Scale
from mixinfer.priors import Gamma
from mixinfer.priors.families import STANDARD, OffFactors
from mixinfer.support.validation import Array
from mixinfer.templates.limiting import Errors
from mixinfer.templates.shrinkage import Effect
from mixinfer.templates.sums import Sums, ratio

# The prior's half events in many empty bins would add up to a signal that was never simulated.
BINS_WITH_A_FULL_PRIOR = 12
MOST_MODES, MOST_RUNS = 3, 6  # parameters for each tail, and for each component's runs of sparse bins
NEGLIGIBLE = 0.02  # as a χ² against the bins' noise
MINOR = 0.3  # of a bin's largest background, whose own error can stand in for a smaller one


def gamma_factors(name: str, sds: Array, labels: tuple[str, ...], counts: Array | None = None) -> Parameter:
    """Each bin's true yield over its estimate. `counts` are the observed events that measured them, if any did."""
    where = f"each of {len(labels)} bins" if len(labels) > 1 else "one bin"
    prior = Gamma(np.ones((len(labels), 1)), sds[:, None])
    if counts is not None:  # a bin that borrowed from others stands for the count that would give its gamma
        plain = (sds**-2 - 0.5).clip(0)
        prior = OffFactors(np.where(np.abs(plain - counts) <= 0.5, counts, plain)[:, None], sds[:, None])
    return Parameter(name, prior, labels, description=f"a gamma in {where}")


@dataclass(frozen=True)
class YieldEstimate:
    """Yields with their errors: a gamma factor in each bin, and modes that move many bins together.

    Attributes
    ----------
    sds
        Of each bin's factor; 0 where it has none.
    modes
        By their cause, the changes of the log yields at ∓1σ, with shape (2, bins, modes).
    own_variances
        What this component's finite size adds in each bin, whichever factor carries it.
    """

    nominal: Array
    sds: Array
    own_variances: Array
    modes: Mapping[str, Array] = field(default_factory=dict)
    counts: Array | None = None  # the observed events that measured the yields, for their constraint terms

    @classmethod
    def exact(cls, yields: Array) -> YieldEstimate:
        return cls(yields, np.zeros_like(yields), np.zeros_like(yields))

    @classmethod
    def by_moments(cls, mean: Array, variance: Array) -> YieldEstimate:
        return cls(mean, ratio(np.sqrt(variance), mean), variance)

    @property
    def rise(self) -> Array:
        """The factor by which the tail's modes raise each yield, at 1σ."""
        return np.exp(np.linalg.norm(self.modes.get("tail", np.zeros((2, len(self.nominal), 1))).max(axis=0), axis=1))

    def allowing_for(self, effects: list[Effect], size: Array) -> YieldEstimate:
        """With the errors of these effects on the log yields, where they matter. `size` is yield over noise."""
        if not effects:
            return self
        factors, shares = np.hstack([each.factors for each in effects]), np.abs(self.nominal)
        factors -= shares @ factors / shares.sum()  # the totals are as given
        _, sizes, axes = np.linalg.svd(factors * size[:, None], full_matrices=False)
        modes = factors @ axes[: min(np.count_nonzero(sizes**2 > 5 * NEGLIGIBLE), MOST_MODES)].T
        left = sum(each.variances for each in effects) + (factors**2).sum(axis=1) - (modes**2).sum(axis=1)
        left = np.minimum(left, 0.5) * ((self.sds > 0) | (left * size**2 > 5 * NEGLIGIBLE))
        more = {"variation_noise": np.array([-modes, modes])} if modes.size else {}
        return replace(self, sds=np.sqrt(self.sds**2 + left.clip(0)), modes={**self.modes, **more})

    def with_narrow_gammas(self, noise: Array) -> YieldEstimate:
        """With no gamma wider than its mean, which is slow to integrate. Runs of such bins share what that cuts off.

        A few that are no wider than Jeffreys' posterior for no events stay as they are.
        """
        surplus = self.nominal**2 * (self.sds**2 - 1).clip(0)
        if not surplus.any() or (len(surplus) <= BINS_WITH_A_FULL_PRIOR and self.sds.max() ** 2 <= 2 + 1e-6):
            return self
        running = np.cumsum(surplus / noise**2)
        runs = min(int(running[-1] / MINOR**2), MOST_RUNS)
        members = (surplus > 0)[:, None] & (
            (running / running[-1] * runs * (1 - 1e-9)).astype(int)[:, None] == np.arange(runs)
        )
        members = members[:, members.any(axis=0)]
        modes = members * np.sqrt(np.log1p(surplus @ members / (self.nominal @ members) ** 2))
        more = {"sparse": np.array([-modes, modes])} if runs else {}
        return replace(self, sds=np.minimum(self.sds, 1.0), modes={**self.modes, **more})

    def errors(self, cause: str = "tail") -> Errors:
        """What this component's finite size adds to the covariance of the yields."""
        down, up = self.modes.get(cause, np.zeros((2, len(self.nominal), 0)))
        return Errors(self.own_variances, self.nominal[:, None] * (np.exp(up) - np.exp(down)) / 2)

    def terms(self, name: str, labels: tuple[str, ...]) -> tuple[tuple[Modifier, ...], tuple[Parameter, ...]]:
        """The modifiers and their parameters, whose names begin with `name`."""
        modifiers: list[Modifier] = []
        parameters = []
        if (uncertain := self.sds > 0).any():
            own = tuple(label for label, each in zip(labels, uncertain, strict=True) if each)
            counts = None if self.counts is None else self.counts[uncertain]
            parameters.append(gamma_factors(f"{name}_simulation", self.sds[uncertain], own, counts))
            rows = iter(parameters[0].rows)
            modifiers.append(Scale(tuple(next(rows) if each else ONE for each in uncertain)))
        for cause, (down, up) in self.modes.items():
            size = down.shape[1]
            description = f"{size} standard normal{'s' * (size > 1)}"
            parameters.append(Parameter(f"{name}_{cause}", STANDARD, tuple(map(str, range(size))), False, description))
            modifiers.append(Morph(parameters[-1].rows, down, up))
        return tuple(modifiers), tuple(parameters)


def prior_shares(sums: Sums) -> Array:
    return np.where(sums.sizes < sums.scales * 2, min(1.0, BINS_WITH_A_FULL_PRIOR / len(sums.yields)), 1.0)


def signal_estimate(sums: Sums, exact: bool) -> YieldEstimate:
    if exact:
        return YieldEstimate.exact(sums.yields.clip(0))
    mean, variance = sums.moments(prior_shares(sums))
    # With negative weights a bin can come out below 0 by chance, or too near it for a gamma.
    estimate = YieldEstimate.by_moments(np.maximum(mean, np.sqrt(variance) / 2) if sums.signed else mean, variance)
    # The few events of a bin with next to none of the signal would only slow the integration.
    return replace(estimate, sds=estimate.sds * ((estimate.sds < 0.5) | (np.sqrt(variance) > 1e-3 * mean.sum())))
