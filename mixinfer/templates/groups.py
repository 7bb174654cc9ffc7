"""Merged samples, whose weights fall into far-apart groups.

Such a sample looks well simulated wherever no heavy event fell. Split, it is a thin component and a rich one.
"""

from __future__ import annotations

import numpy as np

from mixinfer.support.blocks import in_blocks
from mixinfer.support.validation import Array
from mixinfer.templates.sums import Sums, ratio

VALLEY_DEPTH = 8.0  # how many times more events the peaks on both sides must hold than the valley between them
FEWEST_AT_A_PEAK = 5  # events; with fewer, a valley of two octaves is chance
SURE_GAP = 5  # empty octaves, which log-normal weights of σ = 2 leave in under 1% of samples
PLENTY = 50  # events
FEWEST_LIGHT = 20  # events; fewer are the light end of the group above, and can fill no bin by themselves
OCTAVES = 2100  # from the smallest double to the largest


def weight_groups(weights: Array) -> Array | None:
    """The group of each event, counted from the heaviest; None if there is only one."""
    lightest, heaviest = weights.min(), weights.max()
    if heaviest < 4 * lightest:  # two octaves hold no valley
        return None
    top, octaves = np.log2(max(heaviest, -lightest)), np.empty(len(weights), np.int16)

    def counted(rows: slice) -> Array:
        octaves[rows] = np.rint(top - np.log2(np.abs(weights[rows])))
        return np.bincount(octaves[rows], minlength=OCTAVES)

    borders = _valleys(np.trim_zeros(np.sum(in_blocks(counted, len(weights)), axis=0), "b"))
    return np.searchsorted(borders, octaves) if borders else None


def _valleys(counts: Array, first: int = 0) -> list[int]:
    """The last octave of each group but the lightest."""
    if len(counts) < 4:
        return []
    pairs = np.convolve(counts, [1, 1])  # entry k is of the octaves k − 1 and k
    peaks = np.minimum(np.maximum.accumulate(pairs), np.maximum.accumulate(pairs[::-1])[::-1])
    deep = (peaks >= VALLEY_DEPTH * pairs) & (peaks >= FEWEST_AT_A_PEAK)
    filled = np.flatnonzero(counts)
    deep[filled[:-1][np.diff(filled) > SURE_GAP] + 2] = True
    deep &= np.append(np.cumsum(counts[::-1])[::-1], 0) >= FEWEST_LIGHT
    if not deep.any():
        return []
    cut = int(np.where(deep, (pairs + 0.5) / (peaks + 1), np.inf).argmin())
    return [*_valleys(counts[:cut], first), first + cut - 1, *_valleys(counts[cut:], first + cut)]


def histogram_groups(sums: Sums) -> tuple[Sums, ...]:
    """A histogram as a heavy and a light part, if Σw²/Σw jumps between its bins; else the histogram alone."""
    scales, (yields, variances) = ratio(sums.variances, sums.sizes), sums.columns[:2]
    ordered = np.unique(scales[scales > 0])
    steps = ordered[1:] / ordered[:-1]
    if sums.signed or steps.max(initial=0) < 2**SURE_GAP:
        return (sums,)
    light_scale = ordered[steps.argmax()]
    is_heavy, lights = scales > light_scale, np.flatnonzero((scales > 0) & (scales <= light_scale))
    # The bin with the fewest heavy events tells their weight, once the light yield beside it is taken off.
    fewest = np.where(is_heavy, variances, np.inf).argmin()
    # Heavy events that are plentiful wherever they occur at all belong to a slice, or to a region of their own.
    if sums.events[lights].sum() < FEWEST_LIGHT or variances[fewest] > PLENTY * ordered[-1] ** 2:
        return (sums,)
    beside = yields[lights[np.abs(lights - fewest).argmin()]]
    weight = max(ordered[-1], variances[fewest] / max(yields[fewest] - 2 * beside, np.sqrt(variances[fewest])))
    heavy = is_heavy * variances / weight
    # Where heavy events make up most of a bin, what is left of it says nothing about the light ones.
    heavy = np.where(heavy > yields / 2, yields, heavy)
    light = yields - heavy
    light_variances = np.where(is_heavy, light * light_scale, variances)
    return Sums.of_histogram(heavy, variances * is_heavy), Sums.of_histogram(light, light_variances)
