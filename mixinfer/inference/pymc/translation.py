"""A Likelihood as an ordinary PyMC model."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.integrate import cumulative_trapezoid

from mixinfer.inference.pymc.splits import Splits
from mixinfer.likelihood import Likelihood, Parameter
from mixinfer.likelihood.parameters import RESERVED
from mixinfer.likelihood.space import STACKED, stacked
from mixinfer.priors import Flat, Normal, PowerLaw, Prior, PriorLike, Uniform, as_prior
from mixinfer.results.posterior import ImproperPosterior
from mixinfer.support.validation import Array


@contextmanager
def compiling() -> Iterator[None]:
    """Fast math rounds differently in freshly compiled and in cached code, so one seed would give two results."""
    with pytensor.config.change_flags(numba__fastmath=False), warnings.catch_warnings():
        # PyMC 5 from pip warns that its C code has no BLAS, which these small, Numba-sampled models do not need.
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        yield


def safe_name(name: str) -> str:
    """A name that PyMC and netCDF, which reads a slash as a path, both accept."""
    return f"{name}_nuisance" if name in RESERVED else name.replace("/", "_")


def _tabulated(name: str, values: Array, log_densities: Array, bounds: tuple[float, float], dims: str | None) -> Any:
    """A prior that PyMC lacks, with its log density straight between the `values`."""
    lower, upper = max(bounds[0], values[0]), min(bounds[1], values[-1])
    grid = np.concatenate([[lower], values[(values > lower) & (values < upper)], [upper]])
    logs = np.interp(grid, values, log_densities)
    below = cumulative_trapezoid(np.exp(logs), grid, initial=0)

    def log_density(value: Any) -> Any:
        found = pt.interp(value, grid, logs) - math.log(below[-1])
        return pt.switch((value >= lower) & (value <= upper), found, -np.inf)

    return pm.CustomDist(
        name,
        logp=log_density,
        random=lambda rng, size: np.interp(rng.random(size) * below[-1], below, grid),
        support_point=lambda variable, size: pt.full_like(variable, np.interp(below[-1] / 2, below, grid)),
        default_transform=pm.distributions.transforms.Interval(lower, upper),
        dims=dims,
    )


def _variable(name: str, prior: Prior, bounds: tuple[float, float], dims: str | None = None) -> Any:
    lower, upper = max(bounds[0], prior.lower), min(bounds[1], prior.upper)
    if isinstance(prior, PowerLaw):
        if math.isinf(upper) and lower:
            variable = pm.HalfFlat(
                name, dims=dims, default_transform=pm.distributions.transforms.Interval(lower, None), initval=2 * lower
            )
        else:
            variable = pm.HalfFlat(name, dims=dims) if math.isinf(upper) else pm.Uniform(name, lower, upper, dims=dims)
        if prior.exponent:
            pm.Potential(f"{name}_prior", prior.exponent * pt.log(variable))
        return variable
    prior = getattr(prior, "uncut", prior)
    family, arguments = prior.pymc_arguments()
    arguments = {key: np.squeeze(value).astype(float) for key, value in arguments.items()}
    if family == "Table":
        return _tabulated(name, arguments["values"], arguments["log_densities"], (lower, upper), dims)
    if (lower, upper) == (prior.lower, prior.upper):
        return getattr(pm, family)(name, **arguments, dims=dims)
    cut = {side: bound for side, bound in (("lower", lower), ("upper", upper)) if math.isfinite(bound)}
    if family in ("Uniform", "TruncatedNormal") or isinstance(prior, Normal):
        return (pm.Uniform if family == "Uniform" else pm.TruncatedNormal)(name, **arguments | cut, dims=dims)
    return pm.Truncated(name, getattr(pm, family).dist(**arguments), **cut, dims=dims)


def _stacks(core: Likelihood, splits: Splits) -> dict[str, list[Parameter]]:
    """In a large model, the parameters of one family and range are one vector; PyMC would take minutes over each."""
    groups: dict[Any, list[Parameter]] = {}
    apart = {each.name for each in splits.forks}
    for each in (each for each in core.parameters if core.large and each.name not in apart):
        family = type(each.prior) if type(each.prior) in STACKED else repr(each.prior)
        groups.setdefault((family, each.domain), []).append(each)
    several = (members for members in groups.values() if members[1:])
    return {f"{type(each[0].prior).__name__.lower()}_stack_{index}": each for index, each in enumerate(several)}


def _nuisances(core: Likelihood, model: pm.Model, stacks: dict[str, list[Parameter]]) -> Any:
    """Their variables, as the core's x."""
    entries, rows = [], []
    for name, members in stacks.items():
        model.add_coord(f"{name}_entry", own := [row for each in members for row in each.rows])
        entries.append(_variable(name, next(stacked(members))[0], members[0].domain, f"{name}_entry"))
        rows += own
    done = set(rows)
    for parameter in (each for each in core.parameters if each.rows[0] not in done):
        name, dims = safe_name(parameter.name), None
        if parameter.labels is not None:
            model.add_coord(dims := "bin" if parameter.labels == core.bins else f"{name}_bin", parameter.labels)
        entries.append(pt.atleast_1d(_variable(name, parameter.prior, parameter.bounds, dims)))
        rows += parameter.rows
    if not entries:
        return pt.zeros((0, 1))
    places = {row: index for index, row in enumerate(rows)}
    return pt.concatenate(entries)[np.array([places[row] for row in core.rows]) if stacks else slice(None)][:, None]


def signal_prior(core: Likelihood, given: PriorLike) -> Prior:
    flat = Flat() if math.isinf(core.bounds[1]) else Uniform(*core.bounds)
    prior = flat if given is None else as_prior(given, "The prior on the signal", lowest=-math.inf)
    if not isinstance(prior, Prior):
        raise TypeError("The prior on the signal must be a distribution, not one value.")
    if isinstance(prior, PowerLaw) and math.isinf(core.bounds[1]) and core.tail_power - prior.exponent <= 1:
        raise ImproperPosterior(
            f"The efficiency's prior has density at 0, so a {prior} prior on the signal leaves the posterior "
            "improper. Use a LogNormal efficiency, or pass a proper prior=."
        )
    return prior


def _poisson_of_any_count(value: Any, mean: Any) -> Any:
    log_mean = pt.log(pt.switch(value > 0, mean, 1.0))
    return pt.switch(mean >= 0, value * log_mean - mean - pt.gammaln(value + 1), -np.inf)


def to_pymc(
    core: Likelihood,
    counts: Array,
    prior: PriorLike = None,
    adjust_rate: Callable[[Any], Any] | None = None,
    splits: Splits | None = None,
) -> pm.Model:
    events, splits = counts.sum(), splits or Splits.of(core, counts)
    with pm.Model(coords={"bin": core.bins}) as model:
        signal = _variable(core.interest, signal_prior(core, prior), core.bounds)
        x = _nuisances(core, model, stacks := _stacks(core, splits))
        rate = core.rates(pt, signal, x, events)[:, 0]
        if not core.conditional and "b" not in model.named_vars and "b" not in core.slices:
            pm.Deterministic("b", pt.sum(pt.maximum(core.parts(pt, signal, x)[0], 0)))
        rate = pm.Deterministic("rate", adjust_rate(rate) if adjust_rate else rate, dims="bin")
        if (counts != np.round(counts)).any():  # pm.Poisson would round them in silence
            pm.CustomDist("observed", rate, logp=_poisson_of_any_count, observed=counts, dims="bin")
        elif core.conditional:
            pm.Multinomial("observed", n=int(events), p=rate / rate.sum(), observed=counts.astype(int), dims="bin")
        else:
            # The floor keeps the gradient finite in a bin that is empty in the model and the data.
            pm.Poisson("observed", rate + np.where(counts == 0, 1e-300, 0), observed=counts.astype(int), dims="bin")
    # So that a curve made from this model states its priors, and refuses a product that would count any twice.
    model.mixinfer_parameters = {safe_name(each.name): each for each in core.parameters}
    model.mixinfer_stacks = stacks
    model.mixinfer_splits = Splits(
        tuple(replace(each, name=safe_name(each.name)) for each in splits.forks), splits.missed
    )
    return model
