"""The backgrounds' yields, put together from their counted bins and the tails of their thin parts."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import gammaln, ndtr, ndtri

from mixinfer.support.validation import Array
from mixinfer.templates import merging, tails
from mixinfer.templates.estimates import MINOR, MOST_MODES, NEGLIGIBLE, YieldEstimate, prior_shares
from mixinfer.templates.sums import ChannelSums, Sums, ratio

OFF_BINS_WITH_A_FULL_PRIOR = 4  # the half events of many more empty bins would add up to a background
STRETCH_EVENTS = 3.0  # a heavy part's events are spread over stretches of bins that hold this many
KEPT_IN_PLACE = 0.5  # the share of each event that stays in its own bin
# Each bin's true yield scatters about the smooth tail by the first of these, unless its events clearly want the second.
TAIL_SCATTERS, ODDS_OF_SMOOTH = np.array([0.2, 1.0]), 5.0
REACH = 1.5  # the normal score of the upper quantile through which a tail's log-normal passes
STEEPEST = 1.5  # the largest sd of its logarithm; a wider one would put its weight on yields that no draw has
RISK_LEVEL = 0.9  # the quantile of a tail whose distance from the median is its risk
MOST_LEFT = 0.2  # the relative variance that a bin's gamma may take over from the modes that were dropped
HEAVY_PULL = 0.35  # in sds of the signal; with less, limits cover too seldom


def shared_prior(parts: Sequence[Sums]) -> Array:
    """Each part's share of the one prior that a bin has, by what it adds to the bin's error."""
    lightest = np.min([each.scales for each in parts], axis=0)
    errors = np.array([each.variances + 1e-3 * lightest**2 for each in parts])
    return errors / errors.sum(axis=0)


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


def counted(counts: Array, signal: Array) -> YieldPosterior:
    """The means behind counts that have no order, each on its own: in a few bins, under Jeffreys' prior.

    More bins share the prior of a few. Those that hold much of the `signal` keep theirs, or an event in one that is
    empty by chance would pass for a signal.
    """
    shares = np.maximum(1 / len(counts), signal / signal.sum())
    shapes = counts + np.minimum(OFF_BINS_WITH_A_FULL_PRIOR * shares, 1) / 2
    return YieldPosterior(shapes, shapes.copy())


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
class YieldPosterior:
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

    def rearranged(self, bins: Array, factors: Array | float = 1.0) -> YieldPosterior:
        """With these of its bins in their place, and then times `factors`."""

        def moved(values: Any, power: int) -> Any:
            return values[..., bins] * factors**power if np.ndim(values) else values

        return YieldPosterior(
            moved(self.mean, 1), moved(self.variance, 2), moved(self.draws, 1), moved(self.scatter, 2)
        )

    @property
    def typical(self) -> Array:
        return self.mean + (np.median(self.draws, axis=0) if np.ndim(self.draws) else 0)

    @property
    def spread(self) -> Array:
        """The variance, with that of the draws taken from their central 68%."""
        low, high = np.quantile(np.atleast_2d(self.draws), [0.16, 0.84], axis=0)
        return self.variance + (high - low) ** 2 / 4

    def estimate(self, noise: Array) -> YieldEstimate:
        """With the draws reduced to the few modes that matter against `noise`, the sd of each bin's count."""
        if not isinstance(self.draws, np.ndarray):
            return YieldEstimate.by_moments(self.mean, self.variance)
        if (self.draws / noise).var(axis=0).sum() < NEGLIGIBLE:
            variance = self.variance + np.mean(self.scatter, axis=0) + self.draws.var(axis=0)
            return YieldEstimate.by_moments(self.mean + self.draws.mean(axis=0), variance)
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
        return replace(YieldEstimate.by_moments(mean, variance), modes={"tail": modes})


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


def of_backgrounds(
    fine: ChannelSums, starts: Array, thin: Array, exact: Collection[str] = (), fitted: int = 0, sparse: bool = False
) -> dict[str, YieldPosterior]:
    """Each background's yields in the bins that begin at the cells `starts`, which are in order of score.

    The parts that are `thin` get a tail. The rest are left out of the first `fitted` bins, which a smooth fit
    fills. The backgrounds named in `exact` are taken as known. If `sparse`, no bins were merged for any part.
    """
    sums = fine.merged(starts)
    tier = merging.tiers(sums.parts)
    edges = tails.positions(fine) if thin.any() else np.empty(0)
    shares = shared_prior(sums.parts)
    found = {name: YieldPosterior(*np.zeros((2, len(sums)))) for name in sums.owners}
    for index, (name, part) in enumerate(zip(sums.owners, sums.parts, strict=True)):
        share, below = shares[index] * prior_shares(part), len(sums)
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


def hand_over(estimates: Mapping[str, YieldEstimate], noise: Array) -> dict[str, YieldEstimate]:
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


def background_estimates(
    found: Mapping[str, YieldPosterior], in_events: bool
) -> tuple[dict[str, YieldEstimate], Array]:
    """Each background's estimate, and the sd of each bin's count about their sum.

    Unless the yields are `in_events`, they are a mere shape, and the count is taken to be large.
    """
    total = np.abs(np.sum([each.typical for each in found.values()], axis=0))
    variance = np.sum([each.variance for each in found.values()], axis=0) + (total if in_events else 1e-5 * total**2)
    noise = np.sqrt(variance + 1e-24 * total.max() ** 2)
    return hand_over({name: each.estimate(noise) for name, each in found.items()}, noise), noise
