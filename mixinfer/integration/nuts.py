"""Posterior draws by nutpie, checked for convergence."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Mapping
from typing import Any

import arviz as az
import numpy as np
import pymc as pm

from mixinfer.integration.pymc_model import without_blas_warning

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


@without_blas_warning()
def sample(model: pm.Model, seed: int, options: Mapping[str, Any]) -> Any:
    # A signal's posterior often piles up at 0, which needs smaller steps than the usual 0.8 gives.
    defaults = {
        "chains": 4,
        "draws": 2000,
        "target_accept": 0.95,
        "quiet": not sys.stderr.isatty(),
        "random_seed": seed,
    }
    trace = pm.sample(model=model, nuts_sampler="nutpie", compute_convergence_checks=False, **defaults | dict(options))
    problems = convergence_problems(trace, [variable.name for variable in model.free_RVs])
    trace.posterior.attrs["convergence"] = "; ".join(problems) or "passed"
    if problems:
        advice = "Raise draws=, tune= or target_accept=."
        warnings.warn(
            f"The chains may not have converged: {'; '.join(problems)}. {advice}",
            RuntimeWarning,
            stacklevel=4,
        )
    return trace
