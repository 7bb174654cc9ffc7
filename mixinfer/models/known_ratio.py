"""The full scores, with a density ratio that the user supplies."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtr

from mixinfer.likelihood import Likelihood
from mixinfer.models.base import Model, View
from mixinfer.models.mixture import BACKGROUND, SIGNAL, Mixture, Source, named_samples
from mixinfer.priors import PriorLike
from mixinfer.samples import Sample
from mixinfer.samples.scores import fingerprint
from mixinfer.support.validation import Array, as_column, first_rows, positive
from mixinfer.templates.binning import Binning

SATURATED = 24 * math.log(2)  # the largest logit that a float32 probability can show
LARGEST = 60.0  # a log ratio beyond which an event is certainly signal, or background
WIDTH = 1 / 64  # of the groups of log ratios
CHUNK = 65_536  # events at a time, so that the temporary arrays do not grow with their number
RATIO_STEP = 1 / 32  # rounding log ratios this finely loses under 1e-4 of the information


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


def _best_yields(log_ratios: Array, counts: Array) -> Array:
    """Of the signal and the background in each bin, and in a last one that makes up their totals.

    Any common factor on a bin's two yields gives the same likelihood. This one fits the counts best, which keeps each
    total at most 1 and Fisher's information close to the observed one.
    """
    signal, background, low, high = expit(log_ratios), expit(-log_ratios), 0.0, 1.0
    for _ in range(40):  # bisect the signal's share, to 10⁻¹²
        middle = (low + high) / 2
        rising = counts @ ((signal - background) / (middle * signal + (1 - middle) * background)) > 0
        low, high = (middle, high) if rising else (low, middle)
    yields = np.array([signal, background]) * counts / (middle * signal + (1 - middle) * background)
    yields /= yields.sum(axis=1).max() or 1.0
    return np.column_stack([yields, np.maximum(1 - yields.sum(axis=1), 0)])


class KnownRatioModel(Mixture):
    """The sum over events of log(s · efficiency · r + b), for a known ratio r of the densities.

    Events whose log r differ by less than 1/64 are summed through their mean and variance, which leaves an
    error far below 0.001 and makes the cost of the integral independent of their number.
    """

    binning = Binning(("all",))
    checked_bins = 1  # the bins are made from the data, so only their total can be compared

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

    def prepare(self, observed: Any, parameter: str | None = None, channel: str = "") -> tuple[Likelihood, Array]:
        """Each group of events becomes a bin, and one more bin holds the scores that nothing was seen at."""
        points, counts = self._grouped(observed)
        yields = _best_yields(points, counts)
        labels = (*(f"{index}: log ratio {point:.4g}" for index, point in enumerate(points)), "elsewhere")
        sources = {SIGNAL: Source(yields[0]), BACKGROUND: Source(yields[1])}
        core = self._assemble(labels, sources, self._parameter(parameter), float(counts.sum()), channel)
        return core, np.append(counts, 0)

    def counts(self, observed: Any) -> Array:
        return self.prepare(observed, "s")[1]

    def fingerprints(self, observed: Any) -> tuple[str, ...]:
        return fingerprint(observed)

    def _sources(self, prefix: str) -> Mapping[str, Source]:
        raise ValueError("With a supplied ratio the bins follow the events, so the core needs the observed data.")

    @property
    def views(self) -> list[View]:
        densities: Any = self.densities
        if densities is None or not all(hasattr(each, "ppf") for each in densities):
            raise ValueError(
                "A supplied ratio does not say how the scores are distributed. Give source=mi.Pool(signal, "
                "background), or build the model from two frozen SciPy distributions."
            )
        # One fine grid for both densities keeps their ratio exact at every point.
        levels = ndtr(np.linspace(-6.5, 6.5, 20_001))
        edges = np.unique([each.ppf(levels) for each in densities])
        middles = (edges[1:] + edges[:-1]) / 2
        samples = (Sample(middles, np.maximum(np.diff(each.cdf(edges)), 0)) for each in densities)
        return [(self.binning, named_samples(*samples))]

    def with_fixed_bins(self, events: Sequence[Mapping[str, Sample]]) -> Model:
        return RoundedRatios(self, events[0])

    def _fixed(self, parameter: str) -> dict[str, str]:
        return super()._fixed(parameter) | {"density ratio": "as supplied"}

    def _outline(self, parameter: str, channel: str = "") -> Likelihood:
        return self._assemble(("all",), dict.fromkeys(self._expected, Source(np.ones(1))), parameter, 1.0, channel)

    @property
    def no_events(self) -> Array:
        return np.zeros(0)

    def __repr__(self) -> str:
        return self._describe(self._outline(self.default_parameter))


class RoundedRatios(Mixture):
    """A model with a supplied ratio, for given events whose log ratios are rounded to shared values.

    That gives all experiments the same bins, so they can be integrated together.
    """

    def __init__(self, model: KnownRatioModel, events: Mapping[str, Sample]) -> None:
        vars(self).update(vars(model))
        self._model = model
        if not events:
            raise ValueError("A supplied ratio needs scores, but the source has only counts. Use a mi.Pool.")
        ratios = np.concatenate([self._log_ratios(each.scores) for each in events.values()])
        weights = np.concatenate([np.abs(each.weights) / np.abs(each.weights).sum() for each in events.values()])
        steps, bins = np.unique(np.floor(ratios / RATIO_STEP), return_inverse=True)
        amounts = np.bincount(bins, weights)
        means = np.bincount(bins, weights * ratios) / amounts
        # A common factor on a bin's two yields is immaterial if a last, empty bin makes up the totals.
        yields = expit([means, -means]) * amounts
        yields /= yields.sum(axis=1).max()
        self._yields = np.column_stack([yields, np.maximum(1 - yields.sum(axis=1), 0)])
        labels = (*(f"log ratio from {step * RATIO_STEP:g}" for step in steps), "elsewhere")
        self.binning = Binning(labels, steps[1:] * RATIO_STEP, transform=self._log_ratios)

    def empty_the_last_bin(self) -> None:
        """It holds only the noise of the events' totals, which Asimov data would take for a bin without background."""
        signal, background = self._yields[:, :-1]
        self._yields = _best_yields(np.log(signal / background), signal + background)

    def _log_ratios(self, scores: Array) -> Array:
        ratios = self._model.log_ratios(scores)
        if np.isnan(ratios).any():
            raise ValueError(f"Neither density allows the source's score {scores[np.isnan(ratios)][0]:g}.")
        return np.clip(ratios, -LARGEST, LARGEST)

    def _sources(self, prefix: str) -> Mapping[str, Source]:
        return {SIGNAL: Source(self._yields[0]), BACKGROUND: Source(self._yields[1])}

    def counts(self, observed: Any) -> Array:
        return self.binning.count(np.asarray(observed))
