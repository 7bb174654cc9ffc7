"""What a thin component's highest events say of the tail that it has not drawn.

Let u be the signal's normal score, and d the distance in u above the start of the tail. The component's own normal
score is z = a + b · (exp(c·d) − 1)/c, so c = 0 is a normal tail, and c < 0 a heavier one.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel, gammaincinv, log_ndtr, ndtr, ndtri, softmax

from mixinfer.support.validation import Array
from mixinfer.templates.merging import tail_start
from mixinfer.templates.sums import ChannelSums, Sums

DRAWS = 256  # stratified, so that 17 of them lie beyond the highest quantile in use
LOG_SLOPE_SD, FREEDOM = 0.5, 4  # of log b, in a t prior, since a sample that was cut off has a far larger b
BEND_MEAN, BEND_SD = -0.15, 0.3  # of c, which leans to a heavy tail: one that is missed would pass for a signal
GUIDE_EVENTS = 5.0  # beyond an edge, for a sample's normal score there to be known

_BEND_SCORES = np.linspace(-3, 3, 19)  # in sds of its prior
_LOG_SLOPES = np.linspace(-2.5, 2.5, 51)  # around a first guess
_LEVELS = (np.arange(DRAWS) + 0.5) / DRAWS  # the middles of equally likely strata


def _lattice(step: int) -> Array:
    """The draws in an order that is unrelated to their own, and to that of another `step`."""
    return np.arange(DRAWS) * (99 + 18 * step) % DRAWS  # odd, so a permutation; 99 is near DRAWS/φ²


def _normal_scores(sums: Sums) -> tuple[Array, int]:
    """A sample's normal score at each inner edge, and the first edge where it is known."""
    # A tenth of an event keeps every cell's width above 0.
    sizes = sums.yields.clip(0) + 0.1 * sums.scales * min(1.0, 50 / len(sums.yields))
    below, above = np.cumsum(sizes)[:-1], np.cumsum(sizes[::-1])[-2::-1]
    known = np.cumsum(sums.sizes)[:-1] ** 2 > GUIDE_EVENTS * np.cumsum(sums.variances)[:-1]
    scores = np.sign(below - above) * -ndtri(np.minimum(below, above) / sizes.sum())
    return scores, int(known.argmax()) if known.any() else len(known) - 1


def positions(sums: ChannelSums) -> Array:
    """u at each inner edge. Below the signal's lowest events, the richest background's normal score continues it."""
    own, _ = _normal_scores(max(sums.parts, key=lambda part: part.sizes.sum() / part.weight))
    if sums.signal is None:
        return own
    scores, first = _normal_scores(sums.signal)
    return np.append(own[:first] - own[first] + scores[first], scores[first:])


def middles(sums: ChannelSums) -> Array:
    """u in the middle of each bin. The end bins are taken to reach one unit beyond their edge."""
    if len(sums) == 1:
        return np.zeros(1)
    edges = positions(sums)
    return np.convolve(np.concatenate([edges[:1] - 1, edges, edges[-1:] + 1]), [0.5, 0.5], "valid")


@dataclass(frozen=True)
class Tail:
    """Equally likely draws of a tail that begins at the lower edge of the cell `start`."""

    start: int
    distances: Array  # d at the lower edge of each cell from there up
    offset: float  # a
    slopes: Array  # b
    bends: Array  # c
    totals: Array  # the yield of the whole tail

    def above(self, cells: Array) -> Array:
        """The yield in and above each of these cells, with shape (draws, cells)."""
        shares = _shares_above(self.distances[cells - self.start], self.offset, self.slopes, self.bends)
        return self.totals[:, None] * shares


def _shares_above(distances: Array, offset: float, slopes: Array, bends: Array) -> Array:
    rise = distances * exprel(bends[..., None] * distances)
    return np.exp(log_ndtr(-offset - slopes[..., None] * rise) - log_ndtr(-offset))


def _totals(top: Sums) -> Array:
    """Draws of the yield in the last bin of `top`, which is positive even if its weights' sum is not."""
    mean, variance = (each[-1] for each in top.moments())
    if top.signed:
        sd = np.sqrt(variance)
        # A sum more than 3 sds below 0 is taken as only that far, where the truncated normal is still well behaved.
        return mean - sd * ndtri(_LEVELS * ndtr(max(mean / sd, -3))) + max(-3 * sd - mean, 0)
    return gammaincinv(mean**2 / variance, _LEVELS) * variance / mean


def fit_tail(part: Sums, edges: Array, number: int = 0) -> Tail:
    """The posterior of a part's tail, given u at the inner `edges`. Tails of another `number` are independent."""
    start = max(tail_start(part), 1)
    halves = part.merged(np.array([0, start]))
    below, above = halves.sizes + halves.scales / 2
    offset, distances = float(-ndtri(above / (below + above))), edges[start - 1 :] - edges[start - 1]
    events = part.sizes[start:] / halves.scales[1]
    filled = np.flatnonzero(events)
    bends = BEND_MEAN + BEND_SD * _BEND_SCORES[:, None]

    # The first guess at b matches the mean rise of the events with that of a normal tail.
    middles = (distances + np.append(distances[1:], distances[-1] + 0.5))[filled] / 2
    usual = np.exp(-(offset**2) / 2 - log_ndtr(-offset)) / np.sqrt(2 * np.pi) - offset
    rises = middles * exprel(bends * middles) @ events[filled]
    # A thousandth of an event makes it b = 1 where the tail is empty.
    log_slopes = np.log((events.sum() + 1e-3) * usual / (rises + 1e-3 * usual))[:, None] + _LOG_SLOPES

    lower, upper = (
        _shares_above(each, offset, np.exp(log_slopes), bends)
        for each in (distances[filled], distances[filled[filled + 1 < len(events)] + 1])
    )
    lower[..., : upper.shape[-1]] -= upper
    log_posterior = np.log(np.maximum(lower, 1e-300)) @ events[filled] - _BEND_SCORES[:, None] ** 2 / 2
    log_posterior -= (FREEDOM + 1) / 2 * np.log1p((log_slopes / LOG_SLOPE_SD) ** 2 / FREEDOM)

    chosen = np.searchsorted(np.cumsum(softmax(log_posterior.ravel())), _LEVELS)[_lattice(2 * number + 1)]
    totals = _totals(halves)[_lattice(2 * number + 2)]
    return Tail(
        start, distances, offset, np.exp(log_slopes.ravel()[chosen]), bends[chosen // len(_LOG_SLOPES), 0], totals
    )
