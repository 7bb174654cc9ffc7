"""The fitted mixture, by component, in the bins that a check looks at."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import blocks
from mixinfer.results.check import FittedYields
from mixinfer.results.draws import Draws
from mixinfer.support.validation import Array, frozen

DRAWS = 1024
MOST_GROUPS = 400  # in all; the replicates could not give the covariance of more


def grouping(core: Likelihood) -> tuple[Array, tuple[str, ...], tuple[str, ...]]:
    """The first bin of each group, with the group's channel and label."""
    groups, offset = [], 0
    for channel in core.channels:
        size = len(channel.bins)
        most = channel.checked_bins or max(size * MOST_GROUPS // len(core.bins), 1)
        for part in np.array_split(np.arange(size), min(most, size)):
            first, last = channel.bins[part[0]], channel.bins[part[-1]]
            label = "all" if most == 1 and size > 1 else first if len(part) == 1 else f"{first} … {last}"
            groups.append((offset + part[0], channel.name, label))
        offset += size
    starts, channels, labels = zip(*groups, strict=True)
    return np.array(starts), channels, labels


def fitted_mixture(core: Likelihood, counts: Array, draws: Draws, rng: np.random.Generator) -> FittedYields:
    """Components of one name are summed over the channels' bins, end to end."""
    t, x = draws.resampled(DRAWS, rng)
    starts, channels, labels = grouping(core)
    means: dict[str, Array] = {}
    totals, ends = np.zeros((len(starts), DRAWS)), np.cumsum([len(channel.bins) for channel in core.channels])
    for part in blocks(DRAWS, core.graph.cells.size // 30):
        rates = np.zeros((len(counts), len(t[part])))
        for channel, own, end in zip(core.channels, core.yields(t[part], x[:, part]), ends, strict=True):
            for each, yields in zip(channel.components, own, strict=True):
                yields, where = yields * (counts.sum() if core.conditional else 1), slice(end - len(yields), end)
                rates[where] += yields
                means.setdefault(each.name, np.zeros(len(counts)))[where] += yields.sum(axis=1) / DRAWS
        totals[:, part] = np.add.reduceat(rates, starts)
    signals = (each.name for channel in core.channels for each in channel.components if each.signal)
    return FittedYields(
        channels,
        labels,
        frozen(np.add.reduceat(counts, starts)),
        {name: frozen(np.add.reduceat(mean, starts)) for name, mean in means.items()},
        tuple(dict.fromkeys(signals)),
        frozen(np.quantile(totals, ndtr([-1, 1]), axis=1)),
    )
