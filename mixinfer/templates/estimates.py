"""Each component's true yields in the bins, as far as its simulation tells them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import gammaln, ndtr, ndtri

from mixinfer.likelihood import Parameter
from mixinfer.likelihood.modifiers import ONE, Modifier, Morph, Scale
from mixinfer.priors import Gamma
from mixinfer.priors.families import STANDARD, OffFactors
from mixinfer.support.validation import Array
from mixinfer.templates import merging, tails
from mixinfer.templates.limiting import Errors
from mixinfer.templates.shrinkage import Effect
from mixinfer.templates.sums import ChannelSums, Sums, ratio

# The prior's half events in many empty bins would add up to a signal that was never simulated.
BINS_WITH_A_FULL_PRIOR, OFF_BINS_WITH_A_FULL_PRIOR = 12, 4
STRETCH_EVENTS = 3.0  # a heavy part's events are spread over stretches of bins that hold this many
KEPT_IN_PLACE = 0.5  # the share of each event that stays in its own bin
# Each bin's true yield scatters about the smooth tail by the first of these, unless its events clearly want the second.
TAIL_SCATTERS, ODDS_OF_SMOOTH = np.array([0.2, 1.0]), 5.0
REACH = 1.5  # the normal score of the upper quantile through which a tail's log-normal passes
STEEPEST = 1.5  # the largest sd of its logarithm; a wider one would put its weight on yields that no draw has
RISK_LEVEL = 0.9  # the quantile of a tail whose distance from the median is its risk
MOST_LEFT = 0.2  # the relative variance that a bin's gamma may take over from the modes that were dropped
MOST_MODES, MOST_RUNS = 3, 6  # parameters for each tail, and for each component's runs of sparse bins
HEAVY_PULL = 0.35  # in sds of the signal; with less, limits cover too seldom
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
class Estimate:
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
    def exact(cls, yields: Array) -> Estimate:
        return cls(yields, np.zeros_like(yields), np.zeros_like(yields))

    @classmethod
    def by_moments(cls, mean: Array, variance: Array) -> Estimate:
        return cls(mean, ratio(np.sqrt(variance), mean), variance)

    @property
    def rise(self) -> Array:
        """The factor by which the tail's modes raise each yield, at 1σ."""
        return np.exp(np.linalg.norm(self.modes.get("tail", np.zeros((2, len(self.nominal), 1))).max(axis=0), axis=1))

    def allowing_for(self, effects: list[Effect], size: Array) -> Estimate:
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

    def with_narrow_gammas(self, noise: Array) -> Estimate:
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


def _prior_shares(sums: Sums) -> Array:
    return np.where(sums.sizes < sums.scales * 2, min(1.0, BINS_WITH_A_FULL_PRIOR / len(sums.yields)), 1.0)


def shared_prior(parts: Sequence[Sums]) -> Array:
    """Each part's share of the one prior that a bin has, by what it adds to the bin's error."""
    lightest = np.min([each.scales for each in parts], axis=0)
    errors = np.array([each.variances + 1e-3 * lightest**2 for each in parts])
    return errors / errors.sum(axis=0)


def signal_estimate(sums: Sums, exact: bool) -> Estimate:
    if exact:
        return Estimate.exact(sums.yields.clip(0))
    mean, variance = sums.moments(_prior_shares(sums))
    # With negative weights a bin can come out below 0 by chance, or too near it for a gamma.
    estimate = Estimate.by_moments(np.maximum(mean, np.sqrt(variance) / 2) if sums.signed else mean, variance)
    # The few events of a bin with next to none of the signal would only slow the integration.
    return replace(estimate, sds=estimate.sds * ((estimate.sds < 0.5) | (np.sqrt(variance) > 1e-3 * mean.sum())))


def spread(part: Sums) -> Sums:
    """The part with its sparse events shared among neighbouring bins.

    No event is invented, yet a bin that is empty by chance keeps an error.
    """
    starts, filled = merging.stretches(part.sizes, part.variances, STRETCH_EVENTS), np.flatnonzero(part.sizes)
    starts = np.union1d(starts, max(filled[0] - (filled[-1] - filled[0]) // len(filled) - 1, 0))
    widths = merging.over_stretches(np.ones(len(part.sizes)), starts)
    shared = part.columns * (1 - KEPT_IN_PLACE) * STRETCH_EVENTS / np.maximum(part.events, STRETCH_EVENTS)
    even = np.array([merging.over_stretches(column, starts) for column in shared]) / widths
    return replace(part, columns=part.columns - shared + even)


def thin_parts(sums: ChannelSums) -> Array:
    """Whether each part runs out before the top bin, while lighter ones fill it."""
    tier = merging.tiers(sums.parts)
    tops = np.array([each.columns[:, -1] for each in sums.parts])
    sizes, variances = (np.bincount(tier, tops[:, column])[tier] for column in (2, 1))
    return (
        (tier > 0)
        & (ratio(sizes**2, variances) < [merging.needed_events(each) for each in sums.parts])
        & (len(sums) > 1)
    )


def counted(counts: Array, signal: Array) -> Posterior:
    """The means behind counts that have no order, each on its own: in a few bins, under Jeffreys' prior.

    More bins share the prior of a few. Those that hold much of the `signal` keep theirs, or an event in one that is
    empty by chance would pass for a signal.
    """
    shares = np.maximum(1 / len(counts), signal / signal.sum())
    shapes = counts + np.minimum(OFF_BINS_WITH_A_FULL_PRIOR * shares, 1) / 2
    return Posterior(shapes, shapes.copy())


def risks(fine: ChannelSums, starts: Array) -> dict[int, Array]:
    """For each heavy part, the error of its yield in the bins where it is sparse."""
    sums, found = fine.merged(starts), {}
    for index in np.flatnonzero(merging.tiers(sums.parts)).tolist():
        part, needed = sums.parts[index], merging.needed_events(sums.parts[index])
        risk = np.sqrt(spread(part).variances)
        if len(starts) > 1 and part.events[-1] < needed:
            tail = tails.fit_tail(fine.parts[index], tails.positions(fine), index)
            first = np.searchsorted(starts, tail.start)
            draws = -np.diff(tail.above(starts[first:]), axis=1, append=0)
            risk[first:] = np.diff(np.quantile(draws, [0.5, RISK_LEVEL], axis=0), axis=0)[0]
        found[index] = risk * (np.cumsum(part.sizes) >= needed * part.weight)  # the lowest few can fill no bin
    return found


@dataclass
class Posterior:
    """One background's yields while they are put together: independent moments, plus draws of its tails."""

    mean: Array
    variance: Array
    draws: Array | float = 0.0  # (draws, bins)
    scatter: Array | float = 0.0  # the variance of each bin about each draw

    def add_counted(self, part: Sums, prior_share: Array | float, first: int = 0) -> None:
        mean, variance = part.moments(prior_share)
        self.mean[first : len(mean)] += mean[first:]
        self.variance[first : len(mean)] += variance[first:]

    def add_tail(self, tail: tails.Tail, part: Sums, starts: Array) -> int:
        """Add the bins that lie wholly in the tail, and give the first of them."""
        first = int(np.searchsorted(starts, tail.start))
        draws = -np.diff(tail.above(starts[first:]), axis=1, append=0)
        # A bin whose own events contradict the smooth tail follows them.
        events, smooth = (each / part.scales[first:] for each in (part.sizes[first:], draws / max(part.net, 0.1)))
        prior_shape = _scatter_shape(events, smooth)
        shapes = prior_shape + events
        draws = np.pad(draws * shapes / (prior_shape + smooth.mean(axis=0)), ((0, 0), (first, 0)))
        self.draws, self.scatter = self.draws + draws, self.scatter + draws**2 / np.pad(shapes, (first, 0), "edge")
        return first

    def rearranged(self, bins: Array, factors: Array | float = 1.0) -> Posterior:
        """With these of its bins in their place, and then times `factors`."""

        def moved(values: Any, power: int) -> Any:
            return values[..., bins] * factors**power if np.ndim(values) else values

        return Posterior(moved(self.mean, 1), moved(self.variance, 2), moved(self.draws, 1), moved(self.scatter, 2))

    @property
    def typical(self) -> Array:
        return self.mean + (np.median(self.draws, axis=0) if np.ndim(self.draws) else 0)

    @property
    def spread(self) -> Array:
        """The variance, with that of the draws taken from their central 68%."""
        low, high = np.quantile(np.atleast_2d(self.draws), [0.16, 0.84], axis=0)
        return self.variance + (high - low) ** 2 / 4

    def estimate(self, noise: Array) -> Estimate:
        """With the draws reduced to the few modes that matter against `noise`, the sd of each bin's count."""
        if not isinstance(self.draws, np.ndarray):
            return Estimate.by_moments(self.mean, self.variance)
        if (self.draws / noise).var(axis=0).sum() < NEGLIGIBLE:
            variance = self.variance + np.mean(self.scatter, axis=0) + self.draws.var(axis=0)
            return Estimate.by_moments(self.mean + self.draws.mean(axis=0), variance)
        tail = np.flatnonzero(self.draws.any(axis=0))
        rest, draws, noise = self.mean[tail].clip(0), self.draws[:, tail], noise[tail]
        # Each bin's tail is taken as log-normal through its upper quantiles, as only large yields matter.
        middle, high = np.quantile(draws, [0.5, ndtr(REACH)], axis=0)
        middle = np.maximum(middle, high * np.exp(-REACH * STEEPEST)) + 1e-9 * noise
        high = np.maximum(high, middle)
        nominal = rest + middle
        rise, fall = (np.abs(np.log((rest + each) / nominal)) / REACH for each in (high, middle**2 / high))
        loadings = _loadings(draws, (high - middle) / REACH / np.hypot(noise, high / 3))
        both = np.broadcast_to(((rise + fall) / 2)[:, None], loadings.shape).copy()
        up, down = both * loadings, -both * loadings
        # Beside lighter events, the logarithm can rise farther than it can fall.
        up[:, 0], down[:, 0] = (each * np.where(each > 0, rise, fall) for each in (loadings[:, 0], -loadings[:, 0]))
        left = both[:, 0] ** 2 * (1 - (loadings**2).sum(axis=1))
        scatter = np.mean(np.asarray(self.scatter)[:, tail] / (rest + draws + 1e-9 * noise) ** 2, axis=0)
        mean, variance, modes = self.mean.copy(), self.variance.copy(), np.zeros((2, len(self.mean), up.shape[1]))
        mean[tail] += middle
        variance[tail] += (scatter + np.minimum(left, MOST_LEFT)) * nominal**2
        modes[:, tail] = down, up
        return replace(Estimate.by_moments(mean, variance), modes={"tail": modes})


def _scatter_shape(events: Array, smooth: Array) -> float:
    """The gamma shape of the scatter under which the bins' `events` are likelier, given draws of their means."""
    shapes, smooth = TAIL_SCATTERS[:, None, None] ** -2, np.maximum(smooth, 1e-6)
    terms = gammaln(shapes + events) - gammaln(shapes) - shapes * np.log1p(smooth / shapes)
    narrow, wide = np.logaddexp.reduce((terms - events * np.log1p(shapes / smooth)).sum(axis=2), axis=1)
    return float(shapes[int(wide - narrow > np.log(ODDS_OF_SMOOTH)), 0, 0])


def _loadings(draws: Array, importance: Array) -> Array:
    """Each bin's correlation with the few standard normals that best explain the ranks of the draws."""
    scores = ndtri((np.arange(len(draws)) + 0.5) / len(draws))[draws.argsort(axis=0, kind="stable").argsort(axis=0)]
    normals, sizes, _ = np.linalg.svd(scores * importance, full_matrices=False)
    modes = np.clip(np.count_nonzero(sizes**2 > 5 * NEGLIGIBLE * len(draws)), 1, MOST_MODES)
    loadings = scores.T @ normals[:, :modes] / np.linalg.norm(scores[:, 0])
    return loadings * np.where(importance @ loadings < 0, -1, 1)


def _heavy_prior(sums: ChannelSums, weights: Array) -> float:
    """The prior of the bins where a heavy part is counted with these `weights`, in half events.

    Each bin ends where the part happens to have enough events, so a few need no prior. Many bins' noise adds up to
    a pull towards a signal, which a prior of one event would cancel.
    """
    if sums.signal is None:
        return 1.0
    signal, background = sums.signal.yields, sums.background()
    slopes = ratio(signal, background.variances + np.abs(background.yields))
    pull = slopes @ weights / np.sqrt(slopes @ signal + 1e-300)
    return 2 * (1 - HEAVY_PULL / max(float(pull), HEAVY_PULL))


def posteriors(
    fine: ChannelSums, starts: Array, thin: Array, exact: Collection[str] = (), fitted: int = 0, sparse: bool = False
) -> dict[str, Posterior]:
    """Each background's yields in the bins that begin at the cells `starts`, which are in order of score.

    The parts that are `thin` get a tail. The rest are left out of the first `fitted` bins, which a smooth fit
    fills. The backgrounds named in `exact` are taken as known. If `sparse`, no bins were merged for any part.
    """
    sums = fine.merged(starts)
    tier = merging.tiers(sums.parts)
    edges = tails.positions(fine) if thin.any() else np.empty(0)
    shares = shared_prior(sums.parts)
    found = {name: Posterior(*np.zeros((2, len(sums)))) for name in sums.owners}
    for index, (name, part) in enumerate(zip(sums.owners, sums.parts, strict=True)):
        share, below = shares[index] * _prior_shares(part), len(sums)
        if name in exact:
            found[name].mean[fitted:] += part.yields[fitted:]
            continue
        if thin[index]:
            below = found[name].add_tail(tails.fit_tail(fine.parts[index], edges, index), part, starts)
        if tier[index] or sparse:
            full = (part.events >= merging.needed_events(part)) & (np.arange(len(sums)) < below)
            if not sparse:
                share = share * _heavy_prior(sums, part.scales * full)
                # The bins were chosen by these same few events, which is worth the variance of one more.
                found[name].variance[fitted:] += (part.scales**2 * full)[fitted:]
            share = np.maximum(share * full, 1 / len(sums))[:below]
            part = replace(part, columns=part.columns[:, :below])
            if not part.sizes.any():
                continue
            part = spread(part)
        found[name].add_counted(part, share, 0 if thin[index] else fitted)
    return found


def hand_over(estimates: Mapping[str, Estimate], noise: Array) -> dict[str, Estimate]:
    """The same, with the errors of sparse and negative yields carried by each bin's largest background.

    A gamma cannot describe a yield that may be negative, and one that is wider than its mean is slow to integrate.
    """
    nominal, variances = (
        np.array([getattr(each, name) for each in estimates.values()]) for name in ("nominal", "own_variances")
    )
    bins, hosts = np.arange(nominal.shape[1]), nominal.argmax(axis=0)
    largest = nominal[hosts, bins]
    rises = np.array([each.rise for each in estimates.values()])
    sparse = (nominal**2 < merging.ENOUGH_EVENTS * variances) | (rises > 1)
    minor = variances * rises**2 < (MINOR * np.minimum(largest, noise)) ** 2
    moved = (nominal <= 0) | (sparse & minor)
    moved[hosts, bins] = False
    carried = variances * ~moved
    carried[hosts, bins] += (variances * moved).sum(axis=0)
    carried *= (rises == 1) | (carried * rises**2 > NEGLIGIBLE * noise**2)  # a tail's scatter seldom matters
    sds = ratio(np.sqrt(carried), nominal)
    return {
        name: replace(each, sds=own).with_narrow_gammas(noise)
        for (name, each), own in zip(estimates.items(), sds, strict=True)
    }


def background_estimates(found: Mapping[str, Posterior], in_events: bool) -> tuple[dict[str, Estimate], Array]:
    """Each background's estimate, and the sd of each bin's count about their sum.

    Unless the yields are `in_events`, they are a mere shape, and the count is taken to be large.
    """
    total = np.abs(np.sum([each.typical for each in found.values()], axis=0))
    variance = np.sum([each.variance for each in found.values()], axis=0) + (total if in_events else 1e-5 * total**2)
    noise = np.sqrt(variance + 1e-24 * total.max() ** 2)
    return hand_over({name: each.estimate(noise) for name, each in found.items()}, noise), noise
