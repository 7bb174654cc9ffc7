"""Exact Feldman-Cousins intervals for a Poisson count over a known background.

At a rate λ = s + b, counts are ranked by P(n | λ) / P(n | max(n, b)). The counts that outrank n are a run of
its neighbours, and the rate at which each one joins the run has a closed form. n is accepted while that run
holds less probability than the level. So a limit takes a bisection over whole numbers and at most three
smooth roots, and no grid in s.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincc, gammaln, kl_div, xlogy

from mixinfer.support.validation import Array, as_counts, probability

MAX_COUNT = 1e12  # beyond this, doubles no longer tell neighbouring counts' ranks apart
MAX_AVERAGED_COUNTS = 2048  # evenly spaced ones then give the full sum to 1 part in 10⁴


def feldman_cousins(n: ArrayLike, b: ArrayLike, cl: float = 0.9) -> tuple[Any, Any]:
    """The Feldman-Cousins confidence interval on the signal s, where n ~ Poisson(s + b). Statistical only.

    As in the published tables, the interval spans any gaps in the accepted set, and the upper limit is the
    largest that this count gives at this or any greater background.

    Parameters
    ----------
    n
        The observed count.
    b
        The expected background, taken as known. It broadcasts with `n`.
    cl
        The confidence level.

    Returns
    -------
    lower, upper
        In events: two numbers, or two arrays of the broadcast shape.

    References
    ----------
    G. J. Feldman and R. D. Cousins, Phys. Rev. D 57, 3873 (1998).

    Examples
    --------
    >>> print("{:.2f} to {:.2f}".format(*feldman_cousins(7, 3.0)))
    0.89 to 9.53
    """
    cl = probability(cl, "cl")
    counts, means = np.broadcast_arrays(_events(n, "n", whole=True), _events(b, "b", whole=False))
    lower, upper = (limit(counts.ravel(), means.ravel(), cl) for limit in (_lower_limit, _upper_limit))
    return _shaped(lower, counts.shape), _shaped(upper, counts.shape)


def average_upper_limit(b: ArrayLike, cl: float = 0.9) -> Any:
    """The mean Feldman-Cousins upper limit of experiments with no signal: their "sensitivity".

    This is Σₙ Poisson(n | b) · upper(n, b), and is statistical only. Above b of about 20,000, the sum runs
    over evenly spaced counts.

    Parameters
    ----------
    b
        The expected background, taken as known: a number or an array.
    cl
        The confidence level.

    Returns
    -------
    float or numpy.ndarray
        In events, in the shape of `b`.

    Examples
    --------
    >>> round(average_upper_limit(3.0), 2)
    4.42
    """
    cl = probability(cl, "cl")
    means = _events(b, "b", whole=False)
    distinct, position = np.unique(means, return_inverse=True)
    blocks = np.array_split(distinct, len(distinct) // 256 + 1)  # bounds the memory
    averages = np.concatenate([_average_upper_limit(block, cl) for block in blocks])
    return _shaped(averages[position], means.shape)


def _events(values: ArrayLike, name: str, *, whole: bool) -> Array:
    counts = as_counts(values, name, whole=whole)
    if (counts > MAX_COUNT).any():
        raise ValueError(f"{name} can be at most {MAX_COUNT:g} events, but holds {counts.max():g}.")
    return counts


def _shaped(values: Array, shape: tuple[int, ...]) -> Any:
    return values.reshape(shape) if shape else values.item()


def _average_upper_limit(b: Array, cl: float) -> Array:
    # Seven standard deviations, and 8 counts for a small b, leave out a probability below 10⁻⁹.
    first = np.floor(np.maximum(b - 7 * np.sqrt(b), 0))
    span = np.ceil(b + 7 * np.sqrt(b) + 8 - first)
    stride = np.ceil(span / MAX_AVERAGED_COUNTS)
    terms = np.ceil(span / stride).astype(int)
    row = np.repeat(np.arange(len(b)), terms)
    n = first[row] + stride[row] * (np.arange(len(row)) - (np.cumsum(terms) - terms)[row])
    chance = _poisson(n, b[row])
    return np.bincount(row, chance * _upper_limit(n, b[row], cl)) / np.bincount(row, chance)


def _lower_limit(n: Array, b: Array, cl: float) -> Array:
    limit = np.zeros(len(n))
    excess = n > b  # any other count ranks first at s = 0
    n, b = n[excess], b[excess]
    rival = _first_rejecting_rival(n, b, cl, beyond=np.full(len(n), -1.0))
    limit[excess] = _edge(n, b, cl, rival, step=-1) - b
    return limit


def _upper_limit(n: Array, b: Array, cl: float) -> Array:
    centre, z = np.maximum(n, b), np.sqrt(-2 * np.log1p(-cl))
    rival = _first_rejecting_rival(n, b, cl, beyond=np.ceil(centre + 3 * z * (np.sqrt(centre) + z) + 3))
    return np.maximum(_edge(n, b, cl, rival, step=1) - b, _next_peak(n, b, cl, rival))


def _first_rejecting_rival(n: Array, b: Array, cl: float, beyond: Array) -> Array:
    """The count nearest n, towards `beyond`, whose run rejects n just before the next count joins it."""
    step = np.sign(beyond - n)
    near, far = n, beyond
    while (undecided := np.abs(far - near) > 1).any():
        middle = np.where(undecided, np.floor((near + far) / 2), far)
        rejects = _run_probability(n, middle, _overtaking_rate(n, middle + step, b)) >= cl
        near, far = np.where(rejects, near, middle), np.where(rejects, middle, far)
    return far


def _edge(n: Array, b: Array, cl: float, rival: Array, step: int) -> Array:
    """The farthest rate that accepts n: where `rival` joins the run, or where that run reaches the level."""
    rate = _overtaking_rate(n, rival, b)
    inside = (rival >= 0) & (_run_probability(n, rival, rate) < cl)
    n, b, rival = n[inside], b[inside], rival[inside]
    rate[inside] = _rate_at_level(n, rival, cl, rate[inside], _overtaking_rate(n, rival + step, b))
    return rate


def _next_peak(n: Array, b: Array, cl: float, rival: Array) -> Array:
    """The upper limit at the next greater background where an island of accepted rates appears.

    Between such backgrounds the limit falls, and each peak is lower than the last, so only this one can
    exceed the limit at b. The island opens where the run, past its greatest probability, is back at the level
    just as the next count joins.
    """
    peak = np.zeros(len(n))
    opens = _run_probability(n, rival, rival + 1) < cl
    n, b, rival = n[opens], b[opens], rival[opens]
    rate = _rate_at_level(n, rival, cl, rival + 1, _overtaking_rate(n, rival + 1, b))
    tie = kl_div(n, rate) - kl_div(rival + 1, rate)
    background = _root(lambda x: (tie - kl_div(n, x), n / x - 1), rate, np.maximum(n, b))
    peak[opens] = rate - background
    return peak


def _overtaking_rate(n: Array, rival: Array, b: Array) -> Array:
    """The rate at which the count `rival` ranks level with n; never below b."""
    scale = np.maximum(np.maximum(n, b), 1)  # any scale serves; one near the answer keeps its digits
    count = np.maximum(rival, 0)
    gain = kl_div(count, scale) - _deficit(count, b) - kl_div(n, scale) + _deficit(n, b)
    return np.where((rival < 0) | (np.maximum(n, rival) <= b), b, scale * np.exp(gain / (rival - n)))


def _deficit(count: Array, b: Array) -> Array:
    """The log-likelihood that a count below b loses because s cannot be negative."""
    return kl_div(count, np.maximum(count, b))


def _run_ends(n: Array, rival: Array) -> tuple[Array, Array]:
    """The first and last of the counts from n's neighbour to `rival`."""
    return np.minimum(n + 1, np.maximum(rival, 0)), np.maximum(n - 1, rival)


def _run_probability(n: Array, rival: Array, rate: Array) -> Array:
    first, last = _run_ends(n, rival)
    return gammaincc(last + 1, rate) - np.where(first > 0, gammaincc(first, rate), 0)


def _rate_at_level(n: Array, rival: Array, cl: float, accepted: Array, rejected: Array) -> Array:
    first, last = _run_ends(n, rival)

    def excess(rate: Array) -> tuple[Array, Array]:
        return _run_probability(n, rival, rate) - cl, _poisson(first - 1, rate) - _poisson(last, rate)

    return _root(excess, accepted, rejected)


def _poisson(count: Array, rate: Array) -> Array:
    return np.exp(xlogy(count, rate) - rate - gammaln(count + 1))


def _root(function: Callable[[Array], tuple[Array, Array]], negative: Array, positive: Array) -> Array:
    """Bracketed Newton steps on arrays. SciPy's elementwise solver spends more on set-up than this in all."""
    x = (negative + positive) / 2
    done = np.zeros(len(x), dtype=bool)
    for _ in range(100):
        if done.all():
            break
        value, slope = function(x)
        negative, positive = np.where(value < 0, x, negative), np.where(value < 0, positive, x)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            newton = x - value / slope
            better = np.where((newton - negative) * (newton - positive) <= 0, newton, (negative + positive) / 2)
        x, done = np.where(done, x, better), done | (np.abs(better - x) <= 1e-9 * np.sqrt(x + 1))
    return x
