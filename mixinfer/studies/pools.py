"""The simulated events that pseudo-experiments are made of."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, ndtr

from mixinfer.checks import Array
from mixinfer.models.base import Model
from mixinfer.models.known_ratio import LARGEST, KnownRatioModel
from mixinfer.models.mixture import BACKGROUND, SIGNAL, Mixture, Source, named_samples
from mixinfer.samples import Sample

RATIO_STEP = 1 / 32  # rounding log ratios this finely loses under 1e-4 of the information


class Pool:
    """Scored events to draw pseudo-experiments from, as Neal does.

    The pool gives the scores. How many signal and background events there are is still the model's to say.

    Parameters
    ----------
    signal, background
        Each a :class:`Sample` or an array of scores. Events are drawn in proportion to their weights.
    replace
        False uses no event twice in one experiment, as in Neal's notes. Experiments that take a share x of
        the pool then vary less than real ones, by a factor 1 − x in variance.
    """

    def __init__(self, signal: Sample | ArrayLike, background: Sample | ArrayLike, *, replace: bool = True):
        if signal is None or isinstance(background, Mapping):
            raise TypeError("A Pool takes one sample of signal and one of background.")
        self.samples, self.replace = named_samples(signal, background), replace
        if not replace and any(np.ptp(each.weights) for each in self.samples.values()):
            raise ValueError("Events of unequal weights cannot be drawn without replacement; use replace=True.")

    def __repr__(self) -> str:
        signal, background = map(len, self.samples.values())
        return f"<Pool of {signal} signal and {background} background events, replace={self.replace}>"


def own_events(model: Model) -> Mapping[str, Sample]:
    """The events behind a model's components, by name; none if it knows only yields."""
    if not isinstance(model, KnownRatioModel):
        return getattr(model, "samples", {})
    densities: Any = model.densities
    if densities is None or not all(hasattr(each, "ppf") for each in densities):
        raise ValueError(
            "A supplied ratio does not say how the scores are distributed. Give source=mi.Pool(signal, "
            "background), or build the model from two frozen SciPy distributions."
        )
    # One fine grid for both densities keeps their ratio exact at every point.
    levels = ndtr(np.linspace(-6.5, 6.5, 20_001))
    edges = np.unique([each.ppf(levels) for each in densities])
    middles = (edges[1:] + edges[:-1]) / 2
    return named_samples(*(Sample(middles, np.maximum(np.diff(each.cdf(edges)), 0)) for each in densities))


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
        self._steps, bins = np.unique(np.floor(ratios / RATIO_STEP), return_inverse=True)
        amounts = np.bincount(bins, weights)
        means = np.bincount(bins, weights * ratios) / amounts
        # A common factor on a bin's two yields is immaterial if a last, empty bin makes up the totals.
        yields = expit([means, -means]) * amounts
        yields /= yields.sum(axis=1).max()
        self._yields = np.column_stack([yields, np.maximum(1 - yields.sum(axis=1), 0)])

    def _log_ratios(self, scores: Array) -> Array:
        ratios = self._model.log_ratios(scores)
        if np.isnan(ratios).any():
            raise ValueError(f"Neither density allows the source's score {scores[np.isnan(ratios)][0]:g}.")
        return np.clip(ratios, -LARGEST, LARGEST)

    def bins_of(self, scores: Array) -> Array:
        return np.searchsorted(self._steps, np.floor(self._log_ratios(scores) / RATIO_STEP))

    def _sources(self, prefix: str) -> tuple[tuple[str, ...], Mapping[str, Source]]:
        labels = (*(f"log ratio from {step * RATIO_STEP:g}" for step in self._steps), "elsewhere")
        return labels, {SIGNAL: Source(self._yields[0]), BACKGROUND: Source(self._yields[1])}

    def counts(self, observed: Any) -> Array:
        return np.bincount(self.bins_of(np.asarray(observed)), minlength=len(self._steps) + 1).astype(float)
