"""Five experiments that stand for all those with no signal, from a deficit of 2σ to an excess of 2σ.

Their limits are the median and the bands of the expected limit, at the cost of five curves in place of hundreds.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mixinfer.inference.cls import Setting
from mixinfer.inference.location import locate
from mixinfer.inference.modes import find_modes
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import Cases
from mixinfer.results.cls import SIGMAS
from mixinfer.support.validation import Array

POWERS = np.array([-30.0, -4, -1.5, -0.6, 0.5, 1, 2])  # first guesses; 1 adds a signal of about 2σ


def expected_background(model: Likelihood, counts: Array) -> Setting:
    """The nominal values, with the free parameters fitted to the counts."""
    space, x = model.values, model.vector()
    if space.free.any():
        box = np.where(space.free, space.box, x)
        x = find_modes(Cases.of(model, counts, np.zeros(1), space), x, accuracy=1e-4, box=box).v
    return Setting(model, 0.0, x)


def typical_counts(background: Setting, events: float) -> Array:
    """Shape (5, bins). The counts are b · (1 + s/b)^power: the likeliest way for background to mimic or shun s."""
    model, asimov = background.model, background.asimov(events)
    location, middle = locate(model, asimov.counts), asimov.counts[0]
    near_limit = min(2 * float(location.sd[0] + location.one_event[0]), model.bounds[1] / 2)
    with_signal = model.rates(np, near_limit, background.x, events)[:, 0]
    ratios = np.divide(with_signal, middle, out=np.ones(len(middle)), where=middle > 0).clip(0.2)

    def counts_at(powers: Array) -> Array:
        counts = middle * ratios ** powers[:, None]
        return counts * events / counts.sum(axis=1, keepdims=True) if model.conditional else counts

    def significances(powers: Array) -> Array:
        data = replace(asimov[[0] * len(powers)], counts=counts_at(powers))
        cases = Cases(model, model.values, data, np.zeros(len(powers)))
        # A perfect fit has the counts as its rates, and each constraint term at its highest.
        perfect = model.poisson(data.counts, data.counts.T[..., None] / (events if model.conditional else 1))[:, 0]
        perfect += cases.prior_terms(np.repeat(background.x, len(powers), axis=1)[..., None])[1].sum(axis=0)[:, 0]
        return np.sign(powers) * np.sqrt(
            2 * np.maximum(perfect - find_modes(cases, background.x, accuracy=3e-3).heights, 0)
        )

    powers, known, wanted = np.zeros(1), np.zeros(1), POWERS
    for _ in range(2):
        powers, order = np.unique(np.append(powers, wanted), return_index=True)
        known = np.append(known, significances(wanted))[order]
        wanted = np.interp(SIGMAS, np.maximum.accumulate(known) + 1e-9 * powers, powers)
    return counts_at(wanted)
