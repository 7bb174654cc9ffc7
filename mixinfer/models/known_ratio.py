"""The full scores, with a density ratio that the user supplies."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import expit, logit

from mixinfer.checks import Array, as_column, first_rows, positive
from mixinfer.models.mixture import BACKGROUND, SIGNAL, Mixture, Source
from mixinfer.priors import PriorLike
from mixinfer.rates import RateModel
from mixinfer.scores import fingerprint

SATURATED = 24 * math.log(2)  # the largest logit that a float32 probability can show
LARGEST = 60.0  # a log ratio beyond which an event is certainly signal, or background
WIDTH = 1 / 64  # of the groups of log ratios
CHUNK = 65_536


def of_log_ratios(values: Array) -> Array:
    """An infinite logit is a classifier that saturated, not a certainty."""
    return np.where(np.isinf(values), np.copysign(SATURATED, values), values)


def of_probabilities(training_odds: float, values: Array) -> Array:
    if values.min() < 0 or values.max() > 1:
        raise ValueError(
            f"Probabilities lie in [0, 1], but the observed scores run from {values.min():.4g} to "
            f"{values.max():.4g}. If they are log ratios, use UnbinnedModel.from_log_ratios."
        )
    return of_log_ratios(logit(values)) - math.log(training_odds)


def of_densities(signal: Any, background: Any, values: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = [
            each.logpdf(values) if hasattr(each, "logpdf") else np.log(each(values)) for each in (signal, background)
        ]
        return logs[0] - logs[1]


def _two_points(sums: Array, origins: Array) -> tuple[Array, Array]:
    """Two log ratios and whole counts for each group, with the group's mean and variance."""
    events = sums[0]
    means = sums[1] / events
    sds = np.sqrt(np.maximum(sums[2] / events - means**2, 0))
    fewer, more = np.floor(events / 2), np.ceil(events / 2)
    balance = np.sqrt(np.maximum(fewer, 1) / more)
    points = origins + WIDTH * np.array([means - sds / balance, means + sds * balance])
    counts = np.array([fewer, more]).T.ravel()
    return points.T.ravel()[counts > 0], counts[counts > 0]


class KnownRatioModel(Mixture):
    """The sum over events of log(s · efficiency · r + b), for a known ratio r of the densities.

    Events whose log r differ by less than 1/64 are summed through their mean and variance, which leaves an
    error far below 0.001 and makes the cost of the integral independent of their number.
    """

    def __init__(
        self,
        log_ratios: Callable[[Array], Array],
        *,
        b: PriorLike = None,
        efficiency: PriorLike = None,
        signal: float | None = None,
        densities: tuple[Any, Any] | None = None,
    ) -> None:
        super().__init__(
            {SIGNAL: None if signal is None else positive(signal, "signal"), BACKGROUND: None}, b, efficiency
        )
        self.log_ratios, self.densities = log_ratios, densities

    def _grouped(self, observed: Any) -> tuple[Array, Array]:
        scores = as_column(observed, "The observed scores", allow_infinite=True)
        size = int(2 * LARGEST / WIDTH) + 1
        sums, extremes = np.zeros((3, size)), [np.empty(0)]
        for start in range(0, len(scores), CHUNK):
            values = self.log_ratios(scores[start : start + CHUNK])
            if not values.max() <= LARGEST:
                if np.isnan(values).any():
                    rows = first_rows(np.pad(np.isnan(values), (start, 0)))
                    raise ValueError(f"Neither density allows the observed scores in {rows}.")
                extremes.append(values[values > LARGEST])
                values = values[values <= LARGEST]
            scaled = (np.maximum(values, -LARGEST) + LARGEST) / WIDTH
            groups = scaled.astype(np.intp)
            scaled -= groups
            sums += [np.bincount(groups, weights, size) for weights in (None, scaled, scaled * scaled)]
        filled = np.flatnonzero(sums[0])
        points, counts = _two_points(sums[:, filled], filled * WIDTH - LARGEST)
        # Each of the rest adds log r + log s, so only their mean matters.
        rest = np.concatenate(extremes)
        return (np.append(points, rest.mean()), np.append(counts, len(rest))) if len(rest) else (points, counts)

    def prepare(self, observed: Any, parameter: str | None = None, channel: str = "") -> tuple[RateModel, Array]:
        """Each group of events becomes a bin, and one more bin holds the scores that nothing was seen at."""
        points, counts = self._grouped(observed)
        signal, background = expit(points), expit(-points)
        # Any common factor on a bin's two yields gives the same likelihood. This one fits the data best,
        # which keeps each total at most 1 and Fisher's information close to the observed one.
        low, high = 0.0, 1.0
        for _ in range(40):
            middle = (low + high) / 2
            rising = counts @ ((signal - background) / (middle * signal + (1 - middle) * background)) > 0
            low, high = (middle, high) if rising else (low, middle)
        yields = np.array([signal, background]) * counts / (middle * signal + (1 - middle) * background)
        yields /= yields.sum(axis=1).max() or 1.0
        yields = np.column_stack([yields, np.maximum(1 - yields.sum(axis=1), 0)])
        labels = (*(f"{index}: log ratio {point:.4g}" for index, point in enumerate(points)), "elsewhere")
        sources = {SIGNAL: Source(yields[0]), BACKGROUND: Source(yields[1])}
        return self._assemble(labels, sources, self._parameter(parameter), float(counts.sum()), channel), np.append(
            counts, 0
        )

    def counts(self, observed: Any) -> Array:
        return self.prepare(observed, "s")[1]

    def fingerprints(self, observed: Any) -> tuple[str, ...]:
        return fingerprint(observed)

    def _sources(self, prefix: str) -> tuple[tuple[str, ...], Mapping[str, Source]]:
        raise ValueError("With a supplied ratio the bins follow the events, so the core needs the observed data.")

    def _fixed(self, parameter: str) -> dict[str, str]:
        return super()._fixed(parameter) | {"density ratio": "as supplied"}

    def __repr__(self) -> str:
        one_bin = dict.fromkeys(self._expected, Source(np.ones(1)))
        return self._describe(self._assemble(("all",), one_bin, self.default_parameter, 1.0, ""))
