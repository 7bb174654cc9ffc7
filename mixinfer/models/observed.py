"""Checking that observed scores are on the scale of the simulated ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from mixinfer.binning import Sorted
from mixinfer.checks import Array, as_column


def observed_scores(observed: ArrayLike, simulated: Sequence[Sorted]) -> Array:
    """The scores as a column, unless no mixture of the simulated samples could have given them."""
    if np.ndim(observed) == 0:
        raise TypeError(f"The observed data must be an array with one score per event, not {observed!r}.")
    scores = as_column(observed, "The observed scores", allow_infinite=True)
    events = len(scores)
    if not events:
        return scores
    lowest, highest = scores.min(), scores.max()
    low, high = min(each.scores[0] for each in simulated), max(each.scores[-1] for each in simulated)
    # Far more than a sample of this size could plausibly have missed.
    least = 0.3 if any(each.has_variations for each in simulated) else 0.02  # these can move a sharp edge
    missed = min(max(least, 20 / min(each.effective_events for each in simulated)), 0.5)
    outside = np.count_nonzero((scores < low) | (scores > high)) if lowest < low or highest > high else 0
    too_wide = outside > 0 and betainc(outside, events - outside + 1, missed) < 1e-6
    span = np.array([lowest, np.nextafter(highest, np.inf)])
    share = max(np.diff(each.share_below(span))[0] for each in simulated) + missed / 2 + np.isinf(highest)
    too_narrow = events > 20 and share < 0.75 and events**2 * share ** (events - 2) < 1e-12
    if too_wide or too_narrow:
        raise ValueError(
            f"The observed scores do not look like the simulation: they run from {lowest:.4g} to {highest:.4g}, "
            f"and the simulated ones from {low:.4g} to {high:.4g}. Are some logits and others probabilities, "
            "or did they pass different selections?"
        )
    return scores
