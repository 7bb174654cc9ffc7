"""How far the samples' variations move the yield above each threshold."""

from collections.abc import Iterable, Mapping

import numpy as np

from mixinfer.samples import PerBin, Sample
from mixinfer.support.validation import Array

# For each variation, the change in the passing weight at −1σ and at +1σ (first axis).
Shifts = Mapping[str, Array]


def passing_shifts(samples: Iterable[Sample], thresholds: Array) -> Shifts:
    """The shifts of these samples' sum, at thresholds from the tightest. A name used twice is one variation."""
    shifts: dict[str, Array] = {}
    for sample in (each for each in samples if each.variations):
        nominal = _passing(sample, thresholds)
        for name, sides in sample.variations.items():
            if isinstance(sides, PerBin):  # what passes is one bin
                up = 1 + np.asarray(sides.relative).max()
                sides = (1 / up, up)
            varied = [_passing(side, thresholds) if isinstance(side, Sample) else side * nominal for side in sides]
            shifts[name] = shifts.get(name, 0) + (np.array(varied) - nominal)
    return shifts


def variance_of(shifts: Shifts) -> Array | float:
    """The mean square of each variation's two shifts, summed."""
    return sum((each**2).mean(axis=0) for each in shifts.values())


def covariance_of(first: Shifts, second: Shifts) -> Array | float:
    """That of two yields, through the variations that they share."""
    return sum((each * second[name]).mean(axis=0) for name, each in first.items() if name in second)


def _passing(sample: Sample, thresholds: Array) -> Array:
    passed = np.searchsorted(thresholds[::-1], sample.scores, "right")
    return np.bincount(passed, sample.weights, len(thresholds) + 1)[:0:-1].cumsum()
