"""Splitting a model at 0 in the parameters that can have two modes.

If a variation moves the rates the same way at −1σ and at +1σ, the data cannot tell the two signs apart. A search
or a chain finds one of them and misses the other, so each half-line is integrated on its own.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mixinfer.inference.expansion import expand
from mixinfer.inference.modes import find_modes
from mixinfer.likelihood.density import log_joint
from mixinfer.likelihood.model import Likelihood, Parameter
from mixinfer.priors import Normal, TruncatedNormal
from mixinfer.support.validation import Array

MOST_SPLITS = 4


class Side(TruncatedNormal):
    """One side of a normal prior, with the density that it had before the cut."""

    def logpdf(self, x: Array) -> Array:
        return super().logpdf(x) + math.log(self._mass)


def one_sided(model: Likelihood, counts: Array) -> list[str]:
    """The variations whose two sides are alike, and visible above all other uncertainties; strongest first."""
    normals = [each for each in model.parameters if each.labels is None and isinstance(each.prior, Normal)]
    names = [each.name for each in normals if abs(each.prior.mean) < 5 * each.prior.sd]
    if not names:
        return []
    rows = np.array([model.rows.index(name) for name in names])
    centre = _at(model, model.space.centre, dict.fromkeys(names, 0.0))
    slope, background = model.parts(np, model.vector())
    excess = (counts.sum() - background.sum()) / max(slope.sum(), 1e-100)
    t = np.array([0.1 if model.conditional else max(excess, 1 / max(slope.sum(), 1e-100))])
    local = expand(model, counts[None], t, centre)
    steps = np.eye(model.space.size)[:, rows]
    rates = model.rates(np, t, model.space.values(centre + np.hstack([-steps, steps])), counts.sum())
    down, up = np.split((rates - local.rates.T) / np.sqrt(np.maximum(local.rates.T, counts[:, None]) + 1), 2, axis=1)
    if not ((down * up).sum(axis=0) > 0).any() and not (np.abs(down + up) > 1).any():
        return []
    others = local.dense().slopes[0] * model.space.width
    noise = np.eye(len(counts)) + others.T @ others
    likeness = np.array(
        [
            down[:, k] @ np.linalg.solve(noise - np.outer(others[row], others[row]), up[:, k])
            for k, row in enumerate(rows)
        ]
    )
    return [names[k] for k in np.argsort(-likeness) if likeness[k] > 0.25]


def _at(model: Likelihood, v: Array, sides: Mapping[str, float]) -> Array:
    """The coordinates `v`, with these parameters moved to so many prior sds from 0."""
    v = v.copy()
    for each in (each for each in model.parameters if each.name in sides):
        v[model.rows.index(each.name)] = each.prior.coordinate(np.zeros(1)) + sides[each.name]
    return v


def signs(names: Sequence[str]) -> list[dict[str, float]]:
    """Each choice of signs for the first `MOST_SPLITS` names; one empty choice if there are none."""
    split = names[:MOST_SPLITS]
    return [dict(zip(split, choice, strict=True)) for choice in itertools.product((1.0, -1.0), repeat=len(split))]


def branches(model: Likelihood, names: Sequence[str]) -> list[Likelihood]:
    """One model for each choice of signs. Their marginal likelihoods add up to the whole."""

    def cut(parameter: Parameter, sign: float | None) -> Parameter:
        if sign is None:
            return parameter
        lower, upper = sorted([0.0, sign * math.inf])
        return replace(parameter, prior=Side(parameter.prior.mean, parameter.prior.sd, lower=lower, upper=upper))

    return [
        replace(model, parameters=tuple(cut(each, choice.get(each.name)) for each in model.parameters))
        if names
        else model
        for choice in signs(names)
    ]


def best_modes(
    model: Likelihood, counts: Array, t: Array, start: Array, names: Sequence[str], *, profile: bool = False
) -> tuple[Array, Array]:
    """The highest mode for one experiment at each `t`, sought from each choice of signs, and the density there."""
    each, accuracy = np.tile(counts, (len(t), 1)), 1e-5 if profile else 0.02
    starts = [_at(model, start, choice) for choice in signs(names)]
    modes = np.array([find_modes(model, each, t, v, accuracy=accuracy, profile=profile)[0] for v in starts])
    heights = np.array([log_joint(model, each, t, v[:, :, None], profile=profile)[:, 0] for v in modes])
    return modes[heights.argmax(axis=0), :, np.arange(len(t))].T, heights.max(axis=0)
