"""Whether test events bear out a classifier's odds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from mixinfer.support.validation import Array, as_column, positive


@dataclass(frozen=True, eq=False)
class Calibration:
    """Log-odds of signal in bins of the score: as `predicted`, as `observed`, and the latter's `error`."""

    predicted: Array
    observed: Array
    error: Array


def calibration(logit: ArrayLike, w_signal: ArrayLike, w_background: ArrayLike, bins: int = 16) -> Calibration:
    """Compare predicted and observed odds in bins that hold equal shares of the two classes together.

    A bin that lacks either class has no finite odds, and is joined to its neighbour.
    """
    scores = as_column(logit, "The logit")
    signal, background = as_column(w_signal, "w_signal"), as_column(w_background, "w_background")
    if not len(scores) == len(signal) == len(background):
        raise ValueError(
            f"There are {len(scores)} events, but {len(signal)} w_signal and {len(background)} w_background."
        )
    shares = np.abs(signal) / positive(signal.sum(), "The sum of w_signal")
    shares += np.abs(background) / positive(background.sum(), "The sum of w_background")
    edges = np.quantile(scores, np.arange(1, bins) / bins, weights=shares, method="inverted_cdf")
    while True:
        index = np.digitize(scores, edges)
        s, b = (np.bincount(index, weights, len(edges) + 1) for weights in (signal, background))
        lacking = np.flatnonzero((s <= 0) | (b <= 0))
        if not len(lacking):
            break
        edges = np.delete(edges, min(lacking[0], len(edges) - 1))
    expected_s, expected_b = (np.bincount(index, (signal + background) * expit(z)) for z in (scores, -scores))
    # A row with both weights moves both sums together, so their errors partly cancel.
    variance = np.bincount(index, (signal / s[index] - background / b[index]) ** 2)
    return Calibration(np.log(expected_s / expected_b), np.log(s / b), np.sqrt(variance))
