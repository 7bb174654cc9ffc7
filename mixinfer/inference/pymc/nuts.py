"""Posterior draws by nutpie, checked for convergence."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import arviz as az
import numpy as np
import pymc as pm
import xarray as xr

from mixinfer.inference.branches import branches
from mixinfer.inference.effort import Effort
from mixinfer.inference.pymc.splits import Splits
from mixinfer.inference.pymc.translation import compiling, safe_name, signal_prior, to_pymc
from mixinfer.likelihood import Likelihood
from mixinfer.priors import PriorLike
from mixinfer.results.draws import ENOUGH_EFFECTIVE, Draws
from mixinfer.results.findings import Finding
from mixinfer.support.validation import Array, warned

LARGEST_RHAT = 1.01  # as Vehtari et al. (2021) advise
NEGLIGIBLE_SHARE = 0.002  # of the posterior: 16 of the default 8,000 draws


def convergence_problems(trace: Any, names: list[str]) -> list[str]:
    """What is wrong with the draws of the named variables. PyMC skips these checks under nutpie."""
    rhat, effective = az.rhat(trace, var_names=names), az.ess(trace, var_names=names)
    worst = max(names, key=lambda name: np.nan_to_num(rhat[name].values, nan=np.inf).max())
    thinnest = min(names, key=lambda name: effective[name].values.min())
    problems = []
    if not rhat[worst].values.max() <= LARGEST_RHAT:
        problems.append(f"R-hat of {worst} is {rhat[worst].values.max():.3f}")
    if effective[thinnest].values.min() < ENOUGH_EFFECTIVE:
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


def _likely_branches(
    core: Likelihood, counts: Array, splits: Splits, prior: PriorLike, seed: int
) -> list[tuple[float, Likelihood]]:
    """The branches worth sampling, each after its probability, which our own chains measure by their flips."""
    if not splits.forks:
        return [(1.0, core)]
    from mixinfer.inference.sampler.draws import chain_draws

    x = chain_draws(core, counts, None if prior is None else signal_prior(core, prior), Effort(seed=seed)).x
    parts = branches(core, splits.forks)
    shares = [((x >= each.values.domain[0]) & (x <= each.values.domain[1])).all(axis=0).mean() for each in parts]
    return [(share, each) for share, each in zip(shares, parts, strict=True) if share >= NEGLIGIBLE_SHARE]


def _unstack(trace: Any, model: pm.Model, wanted: list[str] | None) -> None:
    """Give each parameter of a stack its own name in the trace."""
    posterior = trace.posterior
    for stack, members in model.mixinfer_stacks.items():
        values, start = posterior[stack].values, 0
        found: dict[str, Any] = {}
        for each in members:
            name, own = safe_name(each.name), values[..., start : (start := start + len(each.rows))]
            if wanted is None or name in wanted:
                found[name] = (
                    (("chain", "draw", f"{name}_bin"), own) if each.labels else (("chain", "draw"), own[..., 0])
                )
                found |= {f"{name}_bin": (f"{name}_bin", list(each.labels))} if each.labels else {}
        posterior.update(xr.Dataset(found))
        del posterior[stack]


@compiling()
def _sample(
    core: Likelihood, counts: Array, prior: PriorLike, adjust_rate: Any, seed: int, options: Mapping[str, Any]
) -> tuple[Any, list[str]]:
    """A chain cannot cross between the signs of a one-sided variation, so each has its own, and they are mixed."""
    splits = Splits.of(core, counts)
    if adjust_rate and splits.forks:
        raise ValueError(
            "A one-sided variation has two modes, whose odds are unknown once the rate is adjusted. Use "
            "mi.marginalize(model.to_pymc(observed, adjust_rate=...), name), which integrates over both."
        )
    # A signal's posterior often piles up at 0, which needs smaller steps than the usual 0.8 gives.
    settings = {
        "chains": 4,
        "draws": 2000,
        "target_accept": 0.95,
        "quiet": not sys.stderr.isatty(),
        "random_seed": seed,
    }
    settings |= options
    wanted: Any = settings.pop("var_names", None)  # all are drawn, so that all are checked
    rng = np.random.default_rng(seed)
    trace: Any = None
    problems, so_far = [f"the chains cannot cross between the modes of {name}" for name in splits.missed], 0.0
    for share, branch in _likely_branches(core, counts, splits, prior, seed):
        model = to_pymc(branch, counts, prior, adjust_rate, splits)
        known = [*model.named_vars, *map(safe_name, core.slices)]
        if unknown := [name for name in wanted or () if name not in known]:
            raise ValueError(f"var_names has {unknown[0]!r}, which is no variable of this model.")
        own = pm.sample(model=model, nuts_sampler="nutpie", compute_convergence_checks=False, **settings)
        problems += convergence_problems(own, [variable.name for variable in model.free_RVs])
        trace = _mixed(own, trace, so_far / (so_far + share), rng) if so_far else own
        so_far += share
    _unstack(trace, model, wanted)
    for name in [name for name in trace.posterior.data_vars if wanted is not None and name not in wanted]:
        del trace.posterior[name]
    trace.posterior.attrs["convergence"] = "; ".join(problems) or "passed"
    return trace, problems


def sample(
    core: Likelihood, counts: Array, prior: PriorLike, adjust_rate: Any, seed: int, options: Mapping[str, Any]
) -> Any:
    trace, problems = _sample(core, counts, prior, adjust_rate, seed, options)
    if problems:
        warned([f"The chains may not have converged: {'; '.join(problems)}. Raise draws=, tune= or target_accept=."])
    return trace


def nuts_draws(core: Likelihood, counts: Array, prior: PriorLike, effort: Effort) -> Draws:
    trace, problems = _sample(core, counts, prior, None, effort.seed, {} if effort.progress else {"quiet": True})
    t = trace.posterior[core.interest].values
    x = [trace.posterior[safe_name(each.name)].values.reshape(t.size, -1).T for each in core.parameters]
    doubt = Finding("chains", f"These checks may be inaccurate: {'; '.join(problems)}.", serious=True)
    rest, weights = np.concatenate([np.empty((0, t.size)), *x]), np.full(t.size, 1 / t.size)
    return Draws(t.ravel(), rest, weights, "pymc", float(az.ess(t)), (doubt,) * bool(problems), len(t))
