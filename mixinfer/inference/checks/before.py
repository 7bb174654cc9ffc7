"""What a model predicts before the data, or from its control regions alone."""

from __future__ import annotations

import numpy as np

from mixinfer.inference.checks.yields import DRAWS
from mixinfer.likelihood import Likelihood, Parameter
from mixinfer.likelihood.density import blocks
from mixinfer.priors import Uniform
from mixinfer.results.fit import Fit
from mixinfer.results.influence import Variations
from mixinfer.support.validation import Array


def _says_nothing(parameter: Parameter) -> bool:
    """Whether its prior leaves it to the data. A uniform one states a range, though a fit takes it as free."""
    return parameter.prior.is_free and type(parameter.prior) is not Uniform


def _stated(core: Likelihood) -> Array:
    """The nominal values. For a published count that is the count itself, one below the mean of its prior."""
    counts = (each for each in core.parameters if each.flat_under_count)
    return core.vector({each.name: np.clip(each.prior.measured, *each.domain) for each in counts})


def prior_points(core: Likelihood, rng: np.random.Generator, fit: Fit | None = None) -> tuple[Array, Array]:
    """The nominal values, and draws around them in which the free parameters stay put.

    The parameters that a `fit` has measured follow its values and covariance instead.
    """
    centre = _stated(core)
    held = np.array([_says_nothing(each) for each in core.parameters for _ in each.rows], dtype=bool)
    x = np.where(held[:, None], centre, core.space.draw(rng, DRAWS))
    if fit is not None and fit.values:
        position = {row: index for index, row in enumerate(core.rows)}
        rows, scales = [position[name] for name in fit.names], np.sqrt(np.diag(fit.covariance))[:, None]
        variances, directions = np.linalg.eigh(fit.covariance / scales / scales.T)
        centre[rows, 0] = list(fit.values.values())
        x[rows] = centre[rows] + scales * directions * variances.clip(0) ** 0.5 @ rng.normal(size=(len(rows), DRAWS))
    return centre, x.clip(*core.values.box)


def variations(core: Likelihood, t: float, events: float) -> Variations:
    """Of each constrained parameter that is not one for each bin. A conditional model's yields sum to `events`."""
    varied = [each for each in core.parameters if each.labels is None and not _says_nothing(each)]
    x = np.repeat(_stated(core), 1 + 2 * len(varied), axis=1)
    for index, each in enumerate(varied):
        x[core.slices[each.name], 2 * index + 1 : 2 * index + 3] = each.bounded_prior.quantile(np.array([-1.0, 1.0]))
    parts = (core.yields(t, x[:, part]) for part in blocks(x.shape[1], core.graph.cells.size // 30))
    yields = np.hstack([np.concatenate([each for own in part for each in own]) for part in parts]).T
    yields *= events if core.conditional else 1
    starts = np.cumsum([0, *(len(channel.bins) for channel in core.channels)])
    cells = [
        (channel.name, label, each.name, each.signal, start + index)
        for channel, start in zip(core.channels, starts, strict=False)
        for each in channel.components
        for index, label in enumerate(channel.bins)
    ]
    channels, bins, samples, signal, places = map(np.array, zip(*cells, strict=True))
    sides = {each.name: yields[2 * index + 1 : 2 * index + 3] for index, each in enumerate(varied)}
    return Variations(channels, bins, samples, signal, places, yields[0], sides)
