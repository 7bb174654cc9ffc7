"""The joint posterior by NUTS, for models where importance weights degenerate."""

from __future__ import annotations

import math
from typing import Any

import arviz as az
import numpy as np
import pytensor.tensor as pt

from mixinfer.inference.branches import one_sided
from mixinfer.inference.direct.curve import likely_branches
from mixinfer.inference.direct.draws import Draws, in_order_of, interleaved
from mixinfer.inference.pymc.conditional import MOST_DIVERGING, Conditional
from mixinfer.inference.pymc.nuts import FEWEST_EFFECTIVE_DRAWS, LARGEST_RHAT
from mixinfer.inference.pymc.translation import to_pymc
from mixinfer.likelihood import Likelihood
from mixinfer.priors import PriorLike
from mixinfer.support.progress import progress_bar
from mixinfer.support.validation import Array

DRAWS = 2000  # in each chain


def _natural(model: Any, points: Array) -> Array:
    """Values with shape (entries, draws), from unconstrained points. The signal comes first."""
    values: list[Array] = []
    for variable in model.free_RVs:
        start = sum(map(len, values))
        size = len(model.coords[dims[0]]) if (dims := model.named_vars_to_dims.get(variable.name)) else 1
        part, transform = points[:, start : start + size], model.rvs_to_transforms[variable]
        if transform is not None:
            part = transform.backward(pt.constant(part), *variable.owner.inputs).eval(mode="FAST_COMPILE")
        values.append(part.T)
    return np.concatenate(values)


def nuts_draws(core: Likelihood, counts: Array, prior: PriorLike, seed: int, progress: bool) -> Draws:
    """Chains for each sign of the one-sided variations, weighted by its posterior probability."""
    parts = likely_branches(core, counts, one_sided(core, counts), prior, seed)
    runs = [(share, each, _chains(each, counts, prior, seed, progress)) for share, each in parts]
    weights = interleaved([share * draws.weights for share, _, draws in runs])
    return Draws(
        interleaved([draws.t for *_, draws in runs]),
        interleaved([in_order_of(core, each, draws.x) for _, each, draws in runs]),
        weights / weights.sum(),
        "pymc",
        1 / sum(share**2 / draws.effective for share, _, draws in runs),
        tuple(problem for *_, draws in runs for problem in draws.problems),
    )


def _chains(core: Likelihood, counts: Array, prior: PriorLike, seed: int, progress: bool) -> Draws:
    """Short runs standardize the coordinates first, as strong correlations would make every step costly."""
    rng = np.random.default_rng(seed)
    with progress_bar(description="Sampling the nuisance parameters", show=progress) as bar:
        model = to_pymc(core, counts, prior)
        target = Conditional(model, core.interest)
        frame = target.standardized(rng).gaussian()
        bar.update()
        for acceptance in (0.9, 0.99):
            run = target.run(frame, None, DRAWS, rng, tune=300, target_accept=acceptance)
            bar.update()
            if run.diverging <= MOST_DIVERGING:
                break
    points = run.points
    effective = min(float(az.ess(chains)) for chains in np.moveaxis(points, 2, 0))
    faults = {
        f"R-hat is {run.rhat:.3f}": not run.rhat <= LARGEST_RHAT,
        f"there are only {effective:.0f} effective draws": not effective >= FEWEST_EFFECTIVE_DRAWS,
        f"{run.diverging:.1%} of the transitions diverged": run.diverging > MOST_DIVERGING,
    }
    values = _natural(model, points.reshape(-1, points.shape[2]))
    weights = np.full(values.shape[1], 1 / math.prod(points.shape[:2]))
    problems = tuple(text for text, found in faults.items() if found)
    return Draws(values[0], values[1:], weights, "pymc", effective, problems)
