"""Rows with a signal and a background weight, their likelihood, and ways to split and thin them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr

from mixinfer.support.validation import Array

_FEWEST_CONDENSED = 15_000  # with fewer, a large fit's time goes to its Hessian, which thinning does not shorten
_MOST_NOISE = 1.25  # thinning may cost a fifth of the rows' information; the final fit has it all again
_EASY_ROWS_SHARE = 0.2  # of the mean difficulty; it holds a row's factor to 6 times that of even thinning


@dataclass(frozen=True, eq=False)
class Rows:
    """Scaled features and two weights per row."""

    X: Array
    w_signal: Array
    w_background: Array

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Array) -> Rows:
        return Rows(self.X[rows], self.w_signal[rows], self.w_background[rows])

    @cached_property
    def weights(self) -> Array:
        """The total weight of each row: the paper's w_t."""
        return self.w_signal + self.w_background

    @property
    def rarer_rows(self) -> int:
        """The number of rows that have weight in the class with fewer."""
        return int(min(np.count_nonzero(self.w_signal), np.count_nonzero(self.w_background)))

    @cached_property
    def entropy(self) -> float:
        """The least possible `loss`, which is 0 unless rows have both weights."""
        return float((entr(self.w_signal) + entr(self.w_background) - entr(self.weights)).sum(dtype=float))

    def loss(self, logit: Array) -> float:
        """The negative log-likelihood, equation 4 of the paper, safe from overflow and cancellation."""
        against = np.maximum(logit, 0) * self.w_background - np.minimum(logit, 0) * self.w_signal
        return float((self.weights * np.log1p(np.exp(-np.abs(logit))) + against).sum(dtype=float))

    def derivatives(self, logit: Array) -> tuple[Array, Array]:
        """The first and second derivatives of `loss` by each row's logit."""
        # Twice as fast as expit, and precise in both tails. The square of e⁴⁰ still fits single precision.
        odds = np.exp(logit.clip(-40, 40))
        background_share = 1 / (1 + odds)
        first = (self.w_background * odds - self.w_signal) * background_share
        return first, odds * background_share * background_share * self.weights

    def dispersion(self, logit: Array) -> float:
        """The scatter around a fit over that of unweighted events. Rows with both weights scatter less."""
        first, second = self.derivatives(logit)
        return float((first @ first + 1) / (second.sum() + 1))

    def scaled(self, factor: float) -> Rows:
        """The same rows, with a factor on all weights."""
        return Rows(self.X, self.w_signal * factor, self.w_background * factor)

    def split(self, fraction: float, rng: np.random.Generator) -> tuple[Rows, Rows]:
        """The rest and a random `fraction` of the rows, each with its share of either class."""
        # Evenly spaced picks, along rows sorted by class and shuffled within it.
        order = np.lexsort((rng.random(len(self)), np.sign(self.w_signal) - np.sign(self.w_background)))
        held = np.zeros(len(self), dtype=bool)
        held[order] = np.diff(np.floor(fraction * np.arange(len(self) + 1) + 0.5)) > 0
        return self[~held], self[held]

    def difficulty(self, logit: Array) -> Array:
        """How much each row matters to a fit near `logit`. None is 0, since that fit may be wrong."""
        first, second = self.derivatives(logit)
        size = (np.abs(first) + second).astype(float)
        return size + _EASY_ROWS_SHARE * size.mean() + 1e-30

    def condensed(self, logit: Array, most_rows: int, rng: np.random.Generator) -> Rows:
        """Fewer rows that say nearly as much: all that are hard for `logit`, and some easy ones."""
        difficulty, scatter = self.difficulty(logit), self.derivatives(logit)[0].astype(float) ** 2 + 1e-30

        def noise(size: int) -> float:
            """The variance of the likelihood's gradient with this many rows, over that with all."""
            return float(np.average(1 / _chances(difficulty, size), weights=scatter))

        size = min(len(self), most_rows)
        # About two steps to halve: few trials, and not far too many rows.
        while (fewer := int(0.7 * size)) >= _FEWEST_CONDENSED and noise(fewer) < _MOST_NOISE:
            size = fewer
        rows, factors = thin(difficulty, size, rng.random())
        return self.reweighted(rows, factors / noise(size))

    def reweighted(self, rows: Array, factors: Array) -> Rows:
        """Some rows, with a factor on both weights of each."""
        factors = factors.astype(self.X.dtype)
        return Rows(self.X[rows], self.w_signal[rows] * factors, self.w_background[rows] * factors)


def thin(importance: Array, size: int, phase: float = 0.5) -> tuple[Array, Array]:
    """About `size` rows, picked in proportion to `importance`, and the factors that keep sums unbiased."""
    chance = _chances(importance, size)
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chance) + phase), prepend=0))
    return rows, 1 / chance[rows]


def _chances(importance: Array, size: int) -> Array:
    if len(importance) <= size:
        return np.ones(len(importance))
    chance = importance.astype(float) + np.finfo(np.float32).tiny
    for _ in range(3):  # what the certain rows cannot use goes to the others
        chance = np.minimum(chance * (size / chance.sum()), 1)
    return chance
