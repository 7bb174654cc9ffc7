"""The fitted mixture, by component, in the bins that a check looks at."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from mixinfer.inference.direct.draws import Draws
from mixinfer.likelihood import Likelihood
from mixinfer.results.check import Fit
from mixinfer.support.validation import Array, frozen

DRAWS = 2048


def grouping(core: Likelihood) -> tuple[Array, tuple[str, ...], tuple[str, ...]]:
    """The first bin of each group, with the group's channel and label."""
    groups, offset = [], 0
    for channel in core.channels:
        size = len(channel.bins)
        most = channel.checked_bins or size
        for part in np.array_split(np.arange(size), min(most, size)):
            first, last = channel.bins[part[0]], channel.bins[part[-1]]
            label = "all" if most == 1 and size > 1 else first if len(part) == 1 else f"{first} … {last}"
            groups.append((offset + part[0], channel.name, label))
        offset += size
    starts, channels, labels = zip(*groups, strict=True)
    return np.array(starts), channels, labels


def fitted_mixture(core: Likelihood, counts: Array, draws: Draws, rng: np.random.Generator) -> Fit:
    """Components of one name are summed over the channels' bins, end to end."""
    t, x = draws.resampled(DRAWS, rng)
    starts, channels, labels = grouping(core)
    means: dict[str, Array] = {}
    totals, offset = np.zeros((len(counts), DRAWS)), 0
    for channel in core.channels:
        where = slice(offset, offset := offset + len(channel.bins))
        parts = [(each, core.yields(np, each, x)) for each in channel.components]
        for each, yields in parts:
            scale = t if each.signal else np.ones(DRAWS)
            if core.conditional:
                together = sum(values.sum(axis=0) for other, values in parts if other.signal == each.signal)
                scale = counts.sum() * (t if each.signal else 1 - t) / together
            totals[where] += yields * scale
            means.setdefault(each.name, np.zeros(len(counts)))[where] += (yields * scale).mean(axis=1)
    signals = (each.name for channel in core.channels for each in channel.components if each.signal)
    return Fit(
        channels,
        labels,
        frozen(np.add.reduceat(counts, starts)),
        {name: frozen(np.add.reduceat(mean, starts)) for name, mean in means.items()},
        tuple(dict.fromkeys(signals)),
        frozen(np.quantile(np.add.reduceat(totals, starts), ndtr([-1, 1]), axis=1)),
    )
