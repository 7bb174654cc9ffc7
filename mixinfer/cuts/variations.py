"""How far the samples' variations move the yield above each threshold."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from mixinfer.samples import BACKGROUND, SIGNAL, PerBin, Sample, Variation
from mixinfer.samples.variation import as_variation
from mixinfer.support.validation import Array
from mixinfer.templates import tails
from mixinfer.templates.binning import Binning
from mixinfer.templates.shrinkage import smooth_terms
from mixinfer.templates.sides import Sides, without_noise
from mixinfer.templates.simulation import SortedChannel
from mixinfer.templates.variations import MOSTLY_NOISE, prior_of

# For each variation, the change in the passing weight at −1σ and at +1σ (first axis).
Shifts = Mapping[str, Array]


class Varied:
    """The `shifts` of some samples' sum, at thresholds from the tightest. A name used twice is one variation.

    `noisy` names those that were mostly the noise of their own events.
    """

    def __init__(self, samples: Iterable[Sample], signal: Sample, thresholds: Array) -> None:
        self.shifts: dict[str, Array] = {}
        self.noisy: list[str] = []
        self._samples, self._signal, self._thresholds = list(samples), signal, thresholds
        for sample in (each for each in self._samples if each.variations):
            nominal = self._passing(sample.scores, sample.weights)
            for name, given in sample.variations.items():
                self.shifts[name] = self.shifts.get(name, 0) + self._shifts(
                    name, as_variation(name, given), sample, nominal
                )

    def _passing(self, scores: Array, weights: Array) -> Array:
        passed = np.searchsorted(self._thresholds[::-1], scores, "right")
        return np.bincount(passed, weights, len(self._thresholds) + 1)[:0:-1].cumsum()

    def _shifts(self, name: str, variation: Variation | PerBin, sample: Sample, nominal: Array) -> Array:
        if isinstance(variation, PerBin):  # what passes is one bin
            up = 1 + np.asarray(variation.relative).max()
            variation = Variation(1 / up, up)
        if np.isscalar(variation.sides[0]):
            shifts = np.outer(variation.sides, nominal) - nominal
        elif (shrunk := self._without_noise(name, variation, sample, nominal)) is not None:
            shifts = shrunk
        else:
            shifts = np.array([self._passing(side.scores, side.weights) for side in variation.sides]) - nominal
        prior = prior_of(name, variation)
        # The yields are those at the nominal setting, so the prior counts by its distance from there.
        size = math.hypot(prior.mean, prior.sd) if math.isfinite(prior.sd) else 1.0
        down, up = (
            -shifts[0] if variation.down is None else shifts[0],
            -shifts[0] if variation.up is None else shifts[-1],
        )
        return size * np.array([down, up])

    @cached_property
    def _bins(self) -> tuple[Binning, Array]:
        """The binned model's candidate bins, and smooth terms in them."""
        channel = SortedChannel({SIGNAL: self._signal, BACKGROUND: max(self._samples, key=len)})
        edges = channel.default_thresholds()
        return Binning.between(edges), smooth_terms(tails.middles(channel.sums(edges)))

    def _without_noise(self, name: str, variation: Variation, sample: Sample, nominal: Array) -> Array | None:
        """The shifts of sides that are other events, from their smooth effect and what their noise may hide."""
        if variation.as_given or all(np.array_equal(side.scores, sample.scores) for side in variation.sides):
            return None
        binning, terms = self._bins
        sides = Sides.of_samples(binning, sample, variation.sides)
        if sides.paired or (shrunk := without_noise(sides, terms)) is None:
            return None
        self.noisy += [name] * (shrunk.noise > MOSTLY_NOISE)
        factors = np.hstack([each.factors for each in shrunk.errors])
        factors = factors - sides.yields[0] @ factors / sides.yields[0].sum()
        # What passes a threshold is the bins above it, and a part of its own.
        own, above = binning.index(self._thresholds), np.cumsum(sides.yields[0, ::-1])[::-1] - sides.yields[0]
        passing = (np.arange(len(binning))[:, None] > own) * sides.yields[0, :, None]
        passing[own, np.arange(len(own))] = nominal - above[own]
        shifts, hidden = np.expm1(shrunk.sides) @ passing, factors.T @ passing
        return np.copysign(np.sqrt(shifts**2 + (hidden**2).sum(axis=0)), shifts)


def variance_of(shifts: Shifts) -> Array | float:
    """The mean square of each variation's two shifts, summed."""
    return sum((each**2).mean(axis=0) for each in shifts.values())


def covariance_of(first: Shifts, second: Shifts) -> Array | float:
    """That of two yields, through the variations that they share."""
    return sum((each * second[name]).mean(axis=0) for name, each in first.items() if name in second)
