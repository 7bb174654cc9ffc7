"""Which bins the simulation can fill, and how many of them it can tell apart."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mixinfer.support.validation import Array
from mixinfer.templates.sums import ChannelSums, Sums, ratio

ENOUGH_EVENTS = 5.0  # effective background events in each bin
TAIL_EVENTS = 20.0  # a part's highest events, which tell how heavy it is there and how its tail falls
HEAVIER = 3.0  # parts whose weights differ by less act as one sample
SIGN_EVENTS = 50.0  # effective events that fix the share of negative weights to 15%
SEPARATION = 10.0  # the χ² between the classes that each further bin needs
BEARABLE = 2.5  # the error that a sparse part may add to a bin, in Poisson sds of the lighter parts' count
MOST_RISK = 10.0  # and in multiples of their yield
MOST_PULL, FEW_BINS = 0.45, 13  # in sds, which gives 6% false peaks; the default bins are calibrated without that test
RESOLVED = 0.1  # the simulation's variance over the data's, below which the data cannot see its noise


def merge_from_the_top(columns: Array, complete: Callable[[Array], Array]) -> Array:
    """The first index of each merged bin. `complete` judges sums of `columns`, whose last axis is the bins."""
    alone, stops = complete(columns), [columns.shape[-1]]
    width = 16  # doubled until it holds a whole bin, which keeps the time linear
    while stop := stops[-1]:
        if alone[stop - 1]:
            stops.append(stop - 1)
            continue
        found = complete(np.cumsum(columns[..., max(stop - width, 0) : stop][..., ::-1], axis=-1))
        if found.any():
            stops.append(stop - 1 - int(found.argmax()))
            width = 16
        elif width < stop:
            width *= 2
        else:  # what is left joins as many of the bins above it as it needs
            joined = complete(np.cumsum(columns, axis=-1))
            enough = [each for each in stops[:0:-1] if joined[each - 1]]
            return np.array([0, *(each for each in stops[:0:-1] if enough and each >= enough[0])])
    return np.array(stops[:0:-1])


def targets_of(starts: Array, size: int) -> Array:
    """The merged bin of each of `size` bins."""
    return np.searchsorted(starts, np.arange(size), "right") - 1


def _holds(yields: Array, variances: Array, events: Array | float) -> Array:
    return (yields > 0) & (yields**2 >= events * variances * (1 - 1e-9))


def stretches(yields: Array, variances: Array, events: float) -> Array:
    """The starts of runs of bins that each hold this many effective events."""
    return merge_from_the_top(np.array([yields, variances]), lambda sums: _holds(sums[0], sums[1], events))


def over_stretches(values: Array, starts: Array) -> Array:
    """For each bin, the sum of `values` over its stretch."""
    return np.repeat(np.add.reduceat(values, starts), np.diff(starts, append=len(values)))


def tail_start(part: Sums) -> int:
    """The highest bin from which up a part holds `TAIL_EVENTS`, or half of its events."""
    sizes, variances = (np.cumsum(each[::-1])[::-1] for each in (part.sizes, part.variances))
    events = ratio(sizes**2, variances)
    return int(np.flatnonzero(events >= min(TAIL_EVENTS, events[0] / 2) * (1 - 1e-9)).max())


def tiers(parts: Sequence[Sums]) -> Array:
    """For each part, 0 if its highest events are among the lightest of any, and more the heavier they are."""
    found = np.zeros(len(parts), dtype=int)
    if len(parts) > 1:
        tops = (each.columns[:, tail_start(each) :].sum(axis=1) for each in parts)
        weights = np.array([top[1] / top[2] for top in tops])
        while (above := weights > HEAVIER * (1 + 1e-9) * weights[found == found.max()].min()).any():
            found += above
    return found


def _expected_yields(part: Sums) -> Array:
    """The yields, with the share of negative weights taken from a wider stretch.

    Bins that were chosen by their own sums would end just where these happen to be high.
    """
    if not part.signed:
        return part.yields
    starts = stretches(part.yields, part.variances, SIGN_EVENTS)
    return part.sizes * ratio(over_stretches(part.yields, starts), over_stretches(part.sizes, starts))


def needed_events(part: Sums) -> float:
    """The events from which a heavy part is counted in a bin: enough, or else half of all that it has."""
    return min(ENOUGH_EVENTS, part.sizes.sum() / part.weight / 2) * (1 - 1e-9)


def bearable_risk(lighter: Array) -> Array:
    """The largest error of a sparse part that a bin can bear, given the yield of the lighter parts in it."""
    return np.minimum(BEARABLE * np.sqrt(lighter.clip(0) + 1), MOST_RISK * lighter)


class Filling:
    """The rule for a complete bin, as a test on sums of `columns`.

    The background must hold `enough` effective events. Heavier parts may be left out of that count, so that a thin
    one does not coarsen the bins for all, but their negative weights still count below their tails. `risks` holds,
    for some parts, the error in events of what they may add to each bin. Where that would swamp the count, the
    result would rest on a prior, so the bin must hold enough of that part's own events.
    """

    def __init__(self, sums: ChannelSums, enough: float, risks: Mapping[int, Array]) -> None:
        self.enough, tier = enough, tiers(sums.parts) * (enough > 0)
        whole = np.array([[each.yields, each.variances, _expected_yields(each), each.sizes] for each in sums.parts])
        binding = [each.signed and np.arange(len(sums)) < tail_start(each) for each in sums.parts]
        below_tails = np.array([columns * mask for columns, mask in zip(whole, binding, strict=True)])
        choices = [whole[tier <= k].sum(axis=0) + below_tails[tier > k].sum(axis=0) for k in range(tier.max() + 1)]
        signal = np.zeros_like(whole[0]) if sums.signal is None else sums.signal.columns[:4]
        risky = [[whole[k, 3], whole[k, 1], risk, whole[tier < tier[k], 0].sum(axis=0)] for k, risk in risks.items()]
        self.columns = np.stack([signal, *choices, *risky], axis=1)
        self._choices, self._needed = len(choices), np.array([needed_events(sums.parts[k]) for k in risks])[:, None]

    def __call__(self, summed: Array) -> Array:
        signal, choices, risky = np.split(summed, [1, 1 + self._choices], axis=1)
        usable = signal[0, 0] >= -3 * np.sqrt(signal[1, 0])  # a signal that is negative by chance is taken as 0
        yields, variances, expected, sizes = choices
        if not self.enough:
            return usable & ((yields[0] > 1e-9 * np.sqrt(variances[0])) | (variances[0] == 0))
        # A difference of two counts is normal, which a gamma resembles only from more events.
        needed = self.enough * (2 - ratio(expected, sizes, 1.0))
        usable &= (_holds(expected, variances, needed) & _holds(yields, variances, self.enough / 2)).any(axis=0)
        sizes, variances, risk, lighter = risky
        bearable = risk <= bearable_risk(lighter)
        return usable & (bearable | _holds(sizes, variances, self._needed)).all(axis=0)


def filled_bins(sums: ChannelSums, enough: float = ENOUGH_EVENTS, risks: Mapping[int, Array] | None = None) -> Array:
    """The first index of each bin, after merging from the top until each is complete."""
    rule = Filling(sums, enough, risks or {})
    starts = merge_from_the_top(rule.columns, rule)
    # One bin can tell nothing. A result that rests on a tail's prior is better, and has a finding.
    return filled_bins(sums, enough) if risks and len(starts) == 1 else starts


def separation(sums: ChannelSums) -> float:
    """χ² between the shapes of the simulated signal and background."""
    assert sums.signal is not None
    (p, p_variance), (q, q_variance) = (
        each.columns[:2] / each.yields.sum() ** np.array([[1], [2]]) for each in (sums.signal, sums.background())
    )
    return float(ratio((p - q) ** 2, p_variance + q_variance).sum())


def pull(sums: ChannelSums, rate_sd: float) -> float:
    """The mean significance of a signal that is not there, which comes from the noise of the background's bins.

    A bin's prior would need one event to leave the signal's score unbiased, and none for that of the background's
    rate. Each bin's bias is small beside its error, but they add up. `rate_sd` is as for `distinct_bins`.
    """
    assert sums.signal is not None
    signal, background = sums.signal.yields, sums.background()
    weights, events = background.scales, background.events
    yields = np.maximum(background.yields, weights / 2)
    variances = np.maximum(background.variances, weights**2 / 2) + yields
    own, rate = signal / variances, yields / variances
    absorbed = rate * (rate @ signal) / (rate @ yields + 1 / np.clip(rate_sd, 1e-9, 10) ** 2)
    priors = (events >= ENOUGH_EVENTS - 1e-6) / 2
    bias = (own * (1 - priors) + absorbed * priors) @ (weights * (events > 1.5))
    return float(bias / np.sqrt(max((own - absorbed) @ signal, 1e-300)))


def weak_note(bins: int) -> str:
    return f"Finer bins would differ by little more than the background's noise, so there are only {bins}."


def fewer_bins(sums: ChannelSums, too_many: Callable[[ChannelSums], bool]) -> Array:
    """The first index of each bin, after merging into ever fewer, with equal shares of both classes together."""
    assert sums.signal is not None
    starts, bins = np.arange(len(sums)), len(sums)
    below = np.cumsum(sum(each.sizes / each.sizes.sum() for each in (sums.signal, sums.background())))[:-1] / 2
    while bins > 2 and too_many(sums.merged(starts)):
        bins = round(bins * 0.7)  # about two steps to halve: few trials, and at most 30% too few bins
        nearest = np.rint(np.interp(np.arange(1, bins) / bins, below, np.arange(1, len(sums))))
        starts = np.unique(np.append(0, nearest.astype(int)))
    return starts


def distinct_bins(sums: ChannelSums, rate_sd: float) -> Array:
    """The first index of each bin, after merging until the classes differ by far more than their noise.

    Otherwise the signal's template serves as a second guess at the background's, and the mixture wins. That needs
    room for a large signal: `rate_sd` is the background's relative uncertainty, which is infinite if it is free.
    """
    if sums.signal is None:
        return np.arange(len(sums))
    total, variance = sums.background().columns[:2].sum(axis=1)
    resolved = np.isfinite(rate_sd) and variance < RESOLVED * total
    from_rate = np.inf if resolved else 1 / (rate_sd**2 + variance / total**2)

    def too_many(merged: ChannelSums) -> bool:
        alike = separation(merged) + from_rate < SEPARATION * (len(merged) - 1)
        return alike or (len(merged) > FEW_BINS and pull(merged, rate_sd) > MOST_PULL)

    return fewer_bins(sums, too_many)
