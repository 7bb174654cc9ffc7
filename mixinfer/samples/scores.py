"""Signs that scores are not what the user takes them for."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from mixinfer.samples import Sample, joint_span
from mixinfer.support.validation import Array, as_column, first_rows, warned

FAR = 3.0  # times the whole range of the simulated scores, beyond either end of it
FEWEST_TO_IDENTIFY = 20  # distinct scores


def observed_scores(observed: ArrayLike, simulated: Collection[Sample]) -> Array:
    """The scores as a column, unless no mixture of the simulated samples could have given them."""
    if np.ndim(observed) == 0:
        raise TypeError(f"The observed data must be an array with one score per event, not {observed!r}.")
    scores = as_column(observed, "The observed scores", allow_infinite=True)
    if reason := other_scale(scores, simulated):
        raise ValueError(reason)
    return scores


def other_scale(scores: Array, simulated: Collection[Sample]) -> str | None:
    """Why the scores as a whole cannot be like the simulated ones. A few strays only bring a warning."""
    events = len(scores)
    if not events:
        return None
    lowest, highest = scores.min(), scores.max()
    low, high = joint_span(simulated)
    # Far more than a sample of this size could plausibly have missed.
    least = 0.3 if any(each.variations for each in simulated) else 0.02  # these can move a sharp edge
    missed = min(max(least, 20 / min(each.effective_events for each in simulated)), 0.5)
    outside = scores[(scores < low) | (scores > high)] if lowest < low or highest > high else scores[:0]
    too_wide = len(outside) > 0 and betainc(len(outside), events - len(outside) + 1, missed) < 1e-6

    def too_narrow_for(sample: Sample) -> bool:
        every = len(sample) // 100_000 + 1  # this many events tell the share well enough
        values, sizes = sample.scores[::every], np.abs(sample.weights[::every])
        share = sizes @ ((values >= lowest) & (values <= highest)) / sizes.sum() + missed / 2 + np.isinf(highest)
        return bool(share < 0.75 and events**2 * share ** (events - 2) < 1e-12)

    ranges = f"run from {lowest:.4g} to {highest:.4g}, and the simulated ones from {low:.4g} to {high:.4g}"
    if too_wide or (events > 20 and all(map(too_narrow_for, simulated))):
        return (
            f"The observed scores do not look like the simulation: they {ranges}. Are some logits and others "
            "probabilities, or did they pass different selections?"
        )
    if 0 < high - low < np.inf:
        far = outside[np.isfinite(outside) & (np.abs(outside - (low + high) / 2) > (FAR + 0.5) * (high - low))]
        if len(strays := far[far == np.round(far)]):  # the events of a heavy tail are not whole numbers
            rows = first_rows(np.isin(scores, strays))
            advice = "lie far outside, and count in the end bins. If they are placeholders, remove them"
            warned([f"The observed scores {ranges}. Those in {rows} {advice}."])
    return None


def if_swapped(background_above_median: float, effective_events: float) -> tuple[str, ...]:
    """A warning and a note, given the background's share above the signal's median score."""
    note = (
        f"{background_above_median:.0%} of the background scores above the signal's median, but larger scores should "
        "be more signal-like. Are the two samples swapped, or the scores reversed?"
    )
    return warned([note] * int(background_above_median > 0.65 + 2 / effective_events**0.5))


def fingerprint(observed: ArrayLike) -> tuple[str, ...]:
    """The same for the same scores in any order, by which a product can tell that it would count them twice."""
    scores = np.ravel(np.asarray(observed, dtype=float))
    if len(np.unique(scores[:: len(scores) // 1000 + 1])) < FEWEST_TO_IDENTIFY:
        return ()  # these are mere counts, which another experiment could have too
    total = 0
    for start in range(0, len(scores), 65_536):
        bits = scores[start : start + 65_536].view(np.uint64)
        folded = bits ^ (bits >> np.uint64(35))
        total += int(folded @ folded)
    return (f"{len(scores)}-{total % 2**64:x}",)
