"""A Likelihood as an ordinary PyMC model."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from mixinfer.inference.branches import one_sided
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.model import RESERVED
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


def _safe(name: str) -> str:
    """A name that PyMC and netCDF, which reads a slash as a path, both accept."""
    return f"{name}_nuisance" if name in RESERVED else name.replace("/", "_")


def _variable(
    name: str, prior: Prior, bounds: tuple[float, float] = (-math.inf, math.inf), dims: str | None = None
) -> Any:
    lower, upper = max(bounds[0], prior.lower), min(bounds[1], prior.upper)
    if isinstance(prior, PowerLaw):
        variable = pm.HalfFlat(name) if math.isinf(upper) else pm.Uniform(name, lower, upper)
        if prior.exponent:
            pm.Potential(f"{name}_prior", prior.exponent * pt.log(variable))
        return variable
    prior = getattr(prior, "uncut", prior)
    family, arguments = prior.pymc_arguments()
    arguments = {key: np.squeeze(value).astype(float) for key, value in arguments.items()}
    if (lower, upper) == (prior.lower, prior.upper):
        return getattr(pm, family)(name, **arguments, dims=dims)
    cut = {side: bound for side, bound in (("lower", lower), ("upper", upper)) if math.isfinite(bound)}
    if family in ("Uniform", "TruncatedNormal") or isinstance(prior, Normal):
        return (pm.Uniform if family == "Uniform" else pm.TruncatedNormal)(name, **arguments | cut)
    return pm.Truncated(name, getattr(pm, family).dist(**arguments), **cut)


def _signal_prior(core: Likelihood, given: PriorLike) -> Prior:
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
    core: Likelihood, counts: Array, prior: PriorLike = None, adjust_rate: Callable[[Any], Any] | None = None
) -> pm.Model:
    events = counts.sum()
    with pm.Model(coords={"bin": core.bins}) as model:
        signal = _variable(core.interest, _signal_prior(core, prior), core.bounds)
        entries = []
        for parameter in core.parameters:
            dims = None
            if parameter.labels is not None:
                dims = "bin" if parameter.labels == core.bins else f"{_safe(parameter.name)}_bin"
                model.add_coord(dims, parameter.labels)
            entries.append(pt.atleast_1d(_variable(_safe(parameter.name), parameter.prior, dims=dims)))
        x = pt.concatenate(entries)[:, None] if entries else pt.zeros((0, 1))
        rate = core.rates(pt, signal, x, events)[:, 0]
        if not core.conditional and "b" not in model.named_vars:
            pm.Deterministic("b", pt.sum(core.parts(pt, x)[1]))
        rate = pm.Deterministic("rate", adjust_rate(rate) if adjust_rate else rate, dims="bin")
        if (counts != np.round(counts)).any():  # pm.Poisson would round them in silence
            pm.CustomDist("observed", rate, logp=_poisson_of_any_count, observed=counts, dims="bin")
        elif core.conditional:
            pm.Multinomial("observed", n=int(events), p=rate / rate.sum(), observed=counts.astype(int), dims="bin")
        else:
            # The floor keeps the gradient finite in a bin that is empty in the model and the data.
            pm.Poisson("observed", rate + np.where(counts == 0, 1e-300, 0), observed=counts.astype(int), dims="bin")
    # So that a curve made from this model states its priors, and refuses a product that would count any twice.
    model.mixinfer_parameters = {_safe(each.name): each for each in core.parameters}
    model.mixinfer_one_sided = [_safe(name) for name in one_sided(core, counts)]  # for marginalize to split
    return model
