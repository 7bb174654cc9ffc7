"""The fitted mixture, by component, in the bins that a check looks at."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import blocks
from mixinfer.results.draws import Draws
from mixinfer.results.yields import FittedYields
from mixinfer.support.validation import Array, frozen

DRAWS = 1024  # they give a yield's sd to 2%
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
    """The posterior's mean yields."""
    return mixture(core, counts, *draws.resampled(DRAWS, rng))


def mixture_around(core: Likelihood, counts: Array, t: float, centre: Array, x: Array) -> FittedYields:
    """The yields at `centre`, with the spread of those at the points `x`."""
    spread, central = mixture(core, counts, np.full(x.shape[1], t), x), mixture(core, counts, np.array([t]), centre)
    half = np.diff(spread.band, axis=0) / 2  # many one-sided variations can move the band itself off the centre
    band = frozen(np.maximum(central.expected + half * [[-1], [1]], 0))
    return replace(spread, components=central.components, band=band)


def mixture(core: Likelihood, counts: Array, t: Array, x: Array) -> FittedYields:
    """The mean and the spread of the yields at these points. Components of one name are summed."""
    starts, channels, labels = grouping(core)
    ends = np.cumsum([len(channel.bins) for channel in core.channels])
    names = list(dict.fromkeys(each.name for each in core.components))
    signals = tuple(dict.fromkeys(each.name for each in core.components if each.signal))
    means, totals = np.zeros((len(names), len(counts))), np.zeros((len(starts), len(t)))
    sums = np.zeros((len(names), len(ends), len(t)))
    for part in blocks(len(t), core.graph.cells.size // 30):
        rates = np.zeros((len(counts), len(t[part])))
        for index, (channel, own) in enumerate(zip(core.channels, core.yields(t[part], x[:, part]), strict=True)):
            for each, yields in zip(channel.components, own, strict=True):
                yields, row = yields * (counts.sum() if core.conditional else 1), names.index(each.name)
                where = slice(ends[index] - len(yields), ends[index])
                rates[where] += yields
                means[row, where] += yields.sum(axis=1) / len(t)
                sums[row, index, part] += yields.sum(axis=0)
        totals[:, part] = np.add.reduceat(rates, starts)

    def sd(values: Array) -> Array:
        return frozen((values - values[..., :1]).std(axis=-1))  # exactly 0 for a yield that is known

    return FittedYields(
        channels,
        labels,
        frozen(np.add.reduceat(counts, starts)),
        {name: frozen(np.add.reduceat(mean, starts)) for name, mean in zip(names, means, strict=True)},
        signals,
        frozen(np.quantile(totals, ndtr([-1, 1]), axis=1)),
        dict(zip(names, sd(sums), strict=True)),
        sd(sums[~np.isin(names, signals)].sum(axis=0)),
        sd(sums.sum(axis=0)),
    )
