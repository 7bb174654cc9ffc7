"""Signs that scores are not what the user takes them for."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from mixinfer.samples import Sample, joint_span
from mixinfer.samples.columns import as_events
from mixinfer.support.blocks import in_blocks
from mixinfer.support.validation import Array, as_column, first_rows, within

# Distances beyond either end of the simulated scores, in units of their whole range. Saturated scores and those of
# a thin simulation stay within the first. Only a heavy tail reaches the second.
APART, FAR = 0.5, 3.0
TAIL_EVENTS = 20  # the most extreme simulated scores, which show what a tail is like
TAIL_REACH = 5  # extrapolating their spread this often reaches a rarity of TAIL_EVENTS⁻⁵ in a power law
MARKERS = [10**digits - less for digits in range(10) for less in (0, 1)]  # 1, 9, 10, 99 and so on
LARGEST_ROUND_NUMBER = 1e5  # in single precision, larger numbers are often whole by chance
FEWEST_TO_IDENTIFY = 20  # distinct scores
# These refusals stop an analysis, so real data must meet them next to never.
CHANCE_OF_WIDE, CHANCE_OF_NARROW = 1e-6, 1e-12


def observed_scores(observed: ArrayLike, simulated: Collection[Sample], *, maybe_top: bool = False) -> Array:
    """The scores as a column, unless no mixture of the simulated samples could have given them.

    With `maybe_top`, they may be only the events above some score.
    """
    if np.ndim(observed) == 0:
        raise TypeError(f"The observed data must be an array with one score per event, not {observed!r}.")
    scores = as_column(observed, "The observed scores", allow_infinite=True)
    if not len(scores):
        return scores
    low, high = joint_span(simulated)

    def extremes(rows: slice) -> tuple[float, float, Array]:
        own = scores[rows]
        least, most = own.min(), own.max()
        return least, most, own[(own < low) | (own > high)] if least < low or most > high else own[:0]

    leasts, mosts, beyond = zip(*in_blocks(extremes, len(scores)), strict=True)
    lowest, highest, outside = min(leasts), max(mosts), np.concatenate(beyond)
    ranges = f"run from {lowest:.4g} to {highest:.4g}, and the simulated ones from {low:.4g} to {high:.4g}"
    # Probabilities in place of logits would pass for the events above 0.
    floor = lowest if maybe_top and not 0 <= lowest <= highest <= 1 <= high - low else -np.inf
    if _too_wide(len(outside), len(scores), simulated) or all(
        _too_narrow(len(scores), (floor, lowest, highest), each, _missed(simulated)) for each in simulated
    ):
        raise ValueError(
            f"The observed scores do not look like the simulation: they {ranges}. Are some logits and others "
            "probabilities, or placeholders, or did they pass different selections?"
        )
    if len(strays := _placeholders(outside[np.isfinite(outside)], scores, simulated)):
        raise ValueError(
            f"The observed scores {ranges}. Those in {first_rows(np.isin(scores, strays))} look like placeholders, "
            f"such as {strays[0]:g}. Remove those events; or, if they are real, clip them to the simulated range."
        )
    return scores


def observed_events(observed: ArrayLike, simulated: Collection[Sample]) -> Array:
    """The same for events with any number of variables, each of which is held against the simulation's."""
    first = next((each for each in simulated if each.columns), next(iter(simulated)))
    if first.variables == 1:
        return observed_scores(observed, simulated)
    events = as_events(observed, "The observed events", first.columns)
    if events.size and np.shape(events)[1:] != (first.variables,):
        raise ValueError(f"The observed events need {first.variables} variables each, but have shape {events.shape}.")
    events = events.reshape(-1, first.variables)
    for index, name in enumerate(first.columns or range(first.variables)):
        with within(f"Column {name!r}"):
            # The names of the variations tell the check that an edge may move.
            columns = [
                Sample(each.scores[:, index], each.weights, variations=dict.fromkeys(each.variations, 1))
                for each in simulated
            ]
            observed_scores(events[:, index], columns)
    return events


def _missed(simulated: Collection[Sample]) -> float:
    """A share of the events that is far more than these samples could plausibly have missed."""
    least = 0.3 if any(each.variations for each in simulated) else 0.02  # these can move a sharp edge
    return min(max(least, 20 / min(each.effective_events for each in simulated)), 0.5)


def _too_wide(outside: int, events: int, simulated: Collection[Sample]) -> bool:
    return outside > 0 and betainc(outside, events - outside + 1, _missed(simulated)) < CHANCE_OF_WIDE


def _too_narrow(events: int, bounds: tuple[float, float, float], sample: Sample, missed: float) -> bool:
    """Whether so many events from `sample`, above the first bound, would not all lie between the other two."""
    floor, lowest, highest = bounds
    if events <= 20 or np.isinf(highest):
        return False
    every = len(sample) // 100_000 + 1  # this many events tell the share well enough
    values, sizes = sample.scores[::every], np.abs(sample.weights[::every])
    if floor > -np.inf:
        values, sizes = values[values >= floor], sizes[values >= floor]
        if not len(values):
            return False
        missed = max(missed, 20 * (sizes @ sizes) / sizes.sum() ** 2)
    share = sizes @ ((values >= lowest) & (values <= highest)) / sizes.sum() + missed / 2
    return bool(share < 0.75 and events**2 * share ** (events - 2) < CHANCE_OF_NARROW)


def _placeholders(outside: Array, observed: Array, simulated: Collection[Sample]) -> Array:
    """Those of the finite scores outside the simulated range that no real event would have."""
    low, high = joint_span(simulated)
    if np.isfinite([low, high]).all():  # spares nearly every call a pass over the simulation
        outside = outside[np.abs(outside - (low / 2 + high / 2)) > (0.5 + APART) * (high - low)]
    if not len(outside):
        return outside
    scores = np.concatenate([each.scores for each in simulated])
    scores = scores[np.isfinite(scores)]
    if len(scores) < 2 or not np.ptp(scores):
        return outside[:0]
    if scores.min() >= 0 and scores.max() <= 1:
        outside = outside[(outside < 0) | (outside > 1)]
    # Data that outnumber the simulation reach farther into a heavy tail.
    far = FAR * max(len(observed) / min(each.effective_events for each in simulated), 1) ** 0.5
    # Pseudo-data that were drawn from a pool of events have ties everywhere.
    inside = observed[(observed > scores.min()) & (observed < scores.max())]
    if len(np.unique(inside)) < 0.99 * len(inside):
        outside = np.unique(outside)
    return np.concatenate([sign * _above_the_tail(sign * outside, sign * scores, far) for sign in (1, -1)])


def _above_the_tail(outside: Array, scores: Array, far: float) -> Array:
    """The values beyond any extrapolation of the top `scores`, or apart from them and round or tied as they are not."""
    high, width = scores.max(), np.ptp(scores)
    values, copies = np.unique(outside[outside > high + APART * width], return_counts=True)
    if not len(values):
        return values
    ordered = np.sort(scores)
    median, top = ordered[len(scores) // 2], np.unique(ordered[-TAIL_EVENTS:])
    with np.errstate(over="ignore"):
        spread = (high - median) / (top[0] - median) if top[0] > median else 1.0
        strange = values > max(high + far * width, median + (high - median) * spread**TAIL_REACH)
    if len(top) == TAIL_EVENTS and np.mean(top == np.round(top)) < 0.5:
        sizes = np.abs(values)
        whole = (sizes == np.round(sizes)) & (sizes < LARGEST_ROUND_NUMBER)
        strange |= (copies > 1) | np.isin(sizes, MARKERS) | (whole & (values > high + FAR * width))
    return values[strange]


def refuse_swapped(background_above_median: float, effective_events: float) -> None:
    """Refuse a background that mostly scores above the signal's median."""
    # Like classes give a half. The margin is for curves that cross, and the rest is about three standard errors.
    if background_above_median > 0.65 + 2 / effective_events**0.5:
        raise ValueError(
            f"{background_above_median:.0%} of the background scores above the signal's median, but larger scores "
            "must be more signal-like. If the two samples are swapped, swap them back; if the signal has the lower "
            "scores, negate all scores."
        )


def fingerprint(observed: ArrayLike) -> tuple[str, ...]:
    """The same for the same scores in any order, by which a product can tell that it would count them twice."""
    scores = np.ravel(np.asarray(observed, dtype=float))
    if len(np.unique(scores[:: len(scores) // 1000 + 1])) < FEWEST_TO_IDENTIFY:
        return ()  # these are mere counts, which another experiment could have too

    def digest(rows: slice) -> int:
        bits = scores[rows].view(np.uint64)
        folded = bits ^ (bits >> np.uint64(35))
        return int(folded @ folded)

    return (f"{len(scores)}-{sum(in_blocks(digest, len(scores))) % 2**64:x}",)
