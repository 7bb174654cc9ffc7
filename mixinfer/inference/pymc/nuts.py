"""Posterior draws by nutpie, checked for convergence."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import arviz as az
import numpy as np
import pymc as pm

from mixinfer.inference.branches import one_sided
from mixinfer.inference.direct.curve import likely_branches
from mixinfer.inference.pymc.translation import compiling, to_pymc
from mixinfer.likelihood import Likelihood
from mixinfer.priors import PriorLike
from mixinfer.support.validation import Array, warned

LARGEST_RHAT, FEWEST_EFFECTIVE_DRAWS = 1.01, 400


def convergence_problems(trace: Any, names: list[str]) -> list[str]:
    """What is wrong with the draws of the named variables. PyMC skips these checks under nutpie."""
    rhat, effective = az.rhat(trace, var_names=names), az.ess(trace, var_names=names)
    worst = max(names, key=lambda name: np.nan_to_num(rhat[name].values, nan=np.inf).max())
    thinnest = min(names, key=lambda name: effective[name].values.min())
    problems = []
    if not rhat[worst].values.max() <= LARGEST_RHAT:
        problems.append(f"R-hat of {worst} is {rhat[worst].values.max():.3f}")
    if effective[thinnest].values.min() < FEWEST_EFFECTIVE_DRAWS:
        problems.append(f"{thinnest} has only {effective[thinnest].values.min():.0f} effective draws")
    if divergences := int(trace.sample_stats["diverging"].values.sum()):
        problems.append(f"{divergences} transitions diverged")
    return problems


def _mixed(trace: Any, other: Any, share: float, rng: np.random.Generator) -> Any:
    """`trace`, with a random `share` of its draws replaced by those of `other`."""
    replaced = rng.random(trace.sample_stats["diverging"].shape) < share
    for group in ("posterior", "sample_stats", "log_likelihood"):
        for name, variable in getattr(trace, group).data_vars.items() if hasattr(trace, group) else ():
            variable.values = np.where(replaced.T, getattr(other, group)[name].values.T, variable.values.T).T
    return trace


@compiling()
def sample(
    core: Likelihood, counts: Array, prior: PriorLike, adjust_rate: Any, seed: int, options: Mapping[str, Any]
) -> Any:
    """A chain cannot cross between the signs of a one-sided variation, so each has its own, and they are mixed."""
    two_modes = one_sided(core, counts)
    if adjust_rate and two_modes:
        raise ValueError(
            "A one-sided variation has two modes, whose odds are unknown once the rate is adjusted. Use "
            "mi.marginalize(model.to_pymc(observed, adjust_rate=...), name), which integrates over both."
        )
    # A signal's posterior often piles up at 0, which needs smaller steps than the usual 0.8 gives.
    defaults = {
        "chains": 4,
        "draws": 2000,
        "target_accept": 0.95,
        "quiet": not sys.stderr.isatty(),
        "random_seed": seed,
    }
    rng = np.random.default_rng(seed)
    trace: Any = None
    problems, so_far = [], 0.0
    for share, branch in likely_branches(core, counts, two_modes, prior, seed):
        model = to_pymc(branch, counts, prior, adjust_rate)
        own = pm.sample(
            model=model, nuts_sampler="nutpie", compute_convergence_checks=False, **defaults | dict(options)
        )
        problems += convergence_problems(own, [variable.name for variable in model.free_RVs])
        trace = _mixed(own, trace, so_far / (so_far + share), rng) if so_far else own
        so_far += share
    trace.posterior.attrs["convergence"] = "; ".join(problems) or "passed"
    if problems:
        warned([f"The chains may not have converged: {'; '.join(problems)}. Raise draws=, tune= or target_accept=."])
    return trace
