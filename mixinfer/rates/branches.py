"""Splitting a model at 0 in the parameters that can have two modes.

If a variation moves the rates the same way at −1σ and at +1σ, the data cannot tell the two signs apart. A search
or a chain finds one of them and misses the other, so each half-line is integrated on its own.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

import numpy as np

from mixinfer.checks import Array
from mixinfer.priors import TruncatedNormal
from mixinfer.priors.families import STANDARD
from mixinfer.rates.model import RateModel
from mixinfer.rates.modes import expand

MOST_SPLITS = 4


def one_sided(model: RateModel, counts: Array) -> list[str]:
    """The variations whose two sides are alike, and visible above all other uncertainties; strongest first."""
    names = [each.name for each in model.parameters if each.labels is None and each.prior == STANDARD]
    if not names or model.space.size < 2:
        return []
    rows, centre = np.array([model.rows.index(name) for name in names]), model.space.centre
    slope, background = model.parts(np, model.vector())
    excess = (counts.sum() - background.sum()) / max(slope.sum(), 1e-100)
    t = np.array([0.1 if model.conditional else max(excess, 1 / max(slope.sum(), 1e-100))])
    local = expand(model, counts[None], t, centre)
    steps = np.eye(model.space.size)[:, rows]
    rates = model.rates(np, t, model.space.values(centre + np.hstack([-steps, steps])), counts.sum())
    down, up = np.split((rates - local.rates.T) / np.sqrt(np.maximum(local.rates.T, counts[:, None]) + 1), 2, axis=1)
    if not ((down * up).sum(axis=0) > 0).any() and not (np.abs(down + up) > 1).any():
        return []
    others = local.slopes[0] * model.space.width
    noise = np.eye(len(counts)) + others.T @ others
    likeness = np.array(
        [
            down[:, k] @ np.linalg.solve(noise - np.outer(others[row], others[row]), up[:, k])
            for k, row in enumerate(rows)
        ]
    )
    return [names[k] for k in np.argsort(-likeness) if likeness[k] > 0.25]


def branches(model: RateModel, names: list[str]) -> list[RateModel]:
    """One model for each choice of signs. Their marginal likelihoods add up to the whole, times a constant."""
    halves = (TruncatedNormal(0.0, 1.0), TruncatedNormal(0.0, 1.0, lower=-math.inf, upper=0.0))
    models = []
    for choice in itertools.product(halves, repeat=len(names)):
        priors = dict(zip(names, choice, strict=True))
        cut = tuple(replace(each, prior=priors.get(each.name, each.prior)) for each in model.parameters)
        models.append(replace(model, parameters=cut) if names else model)
    return models
