"""Putting features on a common scale: by rank, or by logarithm as in Hill, Lu, Desiati and Wahba (2003)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from mixinfer.support.validation import Array, one_of

SCALINGS = ("auto", "rank", "uniform", "log")

# Few enough quantiles that their noise does not roughen the features; values beyond the last are clipped.
_KNOT_RANKS = ndtr(np.linspace(-3.2, 3.2, 33))
_LEAST_CORRELATION = 0.9  # with its normal ranks, for a feature to keep its shape; a uniform one has 0.977
_FARTHEST_VALUE = 6.0  # in standard deviations, likewise


@dataclass(frozen=True, eq=False)
class RankScaling:
    """A rising, piecewise linear map of each feature. `knots` and `values` hold one array per feature."""

    knots: list[Array]
    values: list[Array]

    def __call__(self, X: Array) -> Array:
        return np.column_stack([np.interp(*each) for each in zip(X.T, self.knots, self.values, strict=True)])


@dataclass(frozen=True, eq=False)
class LogScaling:
    """The logarithm of each feature whose `floor` is above 0, then a shift and a factor for all."""

    floor: Array
    mean: Array
    factor: Array

    def __call__(self, X: Array) -> Array:
        return (_logarithms(X, self.floor) - self.mean) * self.factor


Scaling = RankScaling | LogScaling


def fit_scaling(X: Array, weights: Array, kind: str = "rank") -> Scaling:
    """Learn a map that gives each feature a weighted mean of 0 and variance of 1; a constant becomes 0.

    Parameters
    ----------
    X
        Finite features, of shape (events, features).
    weights
        One weight above 0 for each event.
    kind
        ``"rank"`` makes each feature normal through its weighted rank, and ``"uniform"`` makes it uniform;
        units, outliers and codes such as −999 then do no harm. ``"log"`` is the paper's: the logarithm of
        each feature that is above 0 throughout, over its weighted standard deviation. ``"auto"`` takes a
        feature or its logarithm, with clipped tails, if that is roughly normal already, and else its rank.

    Returns
    -------
    A function of features, which a classifier can keep and save.
    """
    if one_of(kind, SCALINGS, "scaling") == "log":
        floor = X.min(axis=0)
        return LogScaling(floor, *_mean_and_factor(_logarithms(X, floor), weights))
    knots, values = zip(*(_rank_map(column, weights, kind) for column in X.T), strict=True)
    return RankScaling(list(knots), list(values))


def _logarithms(X: Array, floor: Array) -> Array:
    """A value of 0 or less, in a feature that had none in training, counts as the smallest seen there."""
    return np.log(np.where(X > 0, X, floor), where=floor > 0, out=np.array(X, dtype=float))


def _mean_and_factor(values: Array, weights: Array) -> tuple[Array, Array]:
    mean = np.average(values, axis=0, weights=weights)
    spread = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights))
    return mean, 1 / np.where(np.ptp(values, axis=0) > 0, spread, np.inf)


def _rank_map(column: Array, weights: Array, kind: str) -> tuple[Array, Array]:
    distinct, index = np.unique(column, return_inverse=True)
    share = np.bincount(index, weights) / weights.sum()
    cumulative = np.cumsum(share)
    chosen = np.searchsorted(cumulative, _KNOT_RANKS)
    # A knot on each side of a tie keeps a code such as −999 from flattening the real values next to it.
    ties = chosen[np.bincount(index)[chosen] > 1]
    chosen = np.unique(np.concatenate([chosen, ties - 1, ties + 1]).clip(0, len(distinct) - 1))
    ranks = (cumulative - share / 2)[chosen].clip(_KNOT_RANKS[0] / 2, (1 + _KNOT_RANKS[-1]) / 2)
    knots = distinct[chosen]

    def standardized(knots: Array, values: Array) -> tuple[Array, Array, Array]:
        mapped = np.interp(distinct, knots, values)
        mean, factor = _mean_and_factor(mapped, share)
        return knots, (values - mean) * factor, (mapped - mean) * factor

    best = by_rank = standardized(knots, ranks if kind == "uniform" else ndtri(ranks))
    if kind == "auto":
        # Ranks bend a feature wherever its density does, and the classifier must then undo those bends.
        shapes = [standardized(knots[[0, -1]], knots[[0, -1]])]
        if 0 < knots[0] < knots[-1]:
            fine = np.geomspace(knots[0], knots[-1], 128)
            shapes.append(standardized(fine, np.log(fine)))
        correlation = _LEAST_CORRELATION
        for shape in shapes:
            agreement = share @ (shape[2] * by_rank[2])
            if agreement > correlation and np.abs(shape[1]).max() < _FARTHEST_VALUE:
                best, correlation = shape, agreement
    return best[:2]
