"""Any PyMC model, compiled once, to be sampled at fixed values of one of its scalars."""

from __future__ import annotations

import copy
import itertools
import math
from dataclasses import dataclass
from typing import Any

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval, _default_transform
from pymc.logprob.transforms import CircularTransform
from pymc.model.transform.conditioning import change_value_transforms
from pymc.pytensorf import compile as compile_graph
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from mixinfer.inference.pymc.splits import Splits
from mixinfer.inference.pymc.translation import compiling
from mixinfer.support.validation import Array, one_of

CHAINS = 4  # R-hat needs several, and each pays for its own tuning
# Looser than the usual 1.01 and 0, as these runs are short, and divergences are added to the error.
ROUGH_RHAT, MOST_DIVERGING = 1.05, 0.005


@dataclass(frozen=True)
class Gaussian:
    """The distribution of mean + root @ z, for standard normal z."""

    mean: Array
    root: Array

    def log_density(self, points: Array) -> Array:
        z = np.linalg.solve(self.root, (points - self.mean).T)
        return -0.5 * (z * z).sum(axis=0) - np.linalg.slogdet(self.root)[1] - 0.5 * len(z) * math.log(2 * math.pi)


@dataclass(frozen=True)
class Run:
    """NUTS draws, of shape (chains, draws, size), in the standardized coordinates of `frame`."""

    frame: Gaussian
    z: Array
    gradients: Array
    log_densities: Array
    steps: float
    diverging: float
    rhat: float

    @property
    def points(self) -> Array:
        return self.frame.mean + self.z @ self.frame.root.T

    def gaussian(self, draws: slice = slice(None)) -> Gaussian:
        """The fit that matches both the draws and their gradients, which is exact for a normal target."""
        z, gradients = (each[:, draws].reshape(-1, each.shape[2]) for each in (self.z, self.gradients))
        spread, stiffness = (np.atleast_2d(np.cov(each.T)) + 1e-8 * np.eye(z.shape[1]) for each in (z, gradients))
        root = _power(spread, 0.5)
        covariance = root @ _power(root @ stiffness @ root, -0.5) @ root
        mean = z.mean(axis=0) + covariance @ gradients.mean(axis=0)
        return Gaussian(self.frame.mean + self.frame.root @ mean, self.frame.root @ _power(covariance, 0.5))


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-14 * values.max()) ** exponent @ vectors.T


def free_scalar(model: pm.Model, name: str) -> Any:
    """The named variable, if a likelihood can be a function of it."""
    variable = model[one_of(name, model.named_vars, "variable")]
    if variable not in model.free_RVs:
        kind = "observed" if variable in model.observed_RVs else "data or derived from other variables"
        raise ValueError(
            f"{name!r} is {kind}, so it has no prior of its own to remove. Write the model with it as a free variable."
        )
    if variable.ndim:
        raise ValueError(
            f"{name!r} is a vector, and a curve is a function of one number. Make that entry a scalar variable."
        )
    for each in model.free_RVs:
        if not each.dtype.startswith("float"):
            role = (
                "A curve needs a continuous variable"
                if each is variable
                else "NUTS cannot integrate it out; sum over it in the model"
            )
            raise ValueError(f"{each.name!r} is discrete. {role}.")
    return variable


def _unconstrained(model: pm.Model, name: str, value: float) -> float:
    if (transform := model.rvs_to_transforms[model[name]]) is None:
        return value
    return float(
        transform.forward(pt.constant(value, dtype=float), *model[name].owner.inputs).eval(mode="FAST_COMPILE")
    )


def _support(model: pm.Model, scalar: Any) -> Any:
    """A transform from the whole line onto the variable's support, whatever the model itself samples with."""
    if (own := model.rvs_to_transforms[scalar]) is None:
        own = _default_transform(scalar.owner.op, scalar)
    return Interval(-math.pi, math.pi) if isinstance(own, CircularTransform) else own


class Conditional:
    """The model's log density without the scalar's prior, on one vector of unconstrained values.

    The vector's first entry is the scalar while it is free, and a standard normal dummy while it is fixed.
    Where the model has forks, sample its `sides`, which keep each to one side of its dip.
    A `second` scalar loses its prior too, and stays where :meth:`holding` puts it.
    """

    @compiling()
    def __init__(self, model: pm.Model, name: str, second: str | None = None) -> None:
        scalar, splits = free_scalar(model, name), getattr(model, "mixinfer_splits", Splits())
        wanted = {each: _support(model, each) for each in model.free_RVs}
        # NUTS would diverge at an untransformed bound, and wind round a circle for ever.
        if changed := {each: own for each, own in wanted.items() if own is not model.rvs_to_transforms[each]}:
            model = change_value_transforms(model, changed)
            scalar = model[name]
        self._set_transform(model, scalar)
        others = [each for each in model.free_RVs if each.name not in (name, second)]
        initial = model.initial_point(random_seed=0)
        starts = [initial[model.rvs_to_values[each].name] for each in (scalar, *others)]
        size = sum(start.size for start in starts)
        forks = [each for each in splits.forks if each.name not in (name, second)]
        self.unsplit = len(splits.missed) + sum(len(each.dips) - 1 for each in forks)
        self._dips = dips = {each.name: _unconstrained(model, each.name, each.dips[0]) for each in forks}
        self._places = {each.name: sum(start.size for start in starts[:k]) for k, each in enumerate(others, 1)}
        self._signs, self._second = np.zeros(size), np.array(0.0)
        self.start = Gaussian(np.concatenate([start.ravel() for start in starts]), np.eye(size))
        own_terms = [scalar, *(each for each in model.potentials if each.name == f"{name}_prior")]
        left_out = {name, f"{name}_prior", *((second, f"{second}_prior") if second else ())}
        terms = [each for each in (*model.basic_RVs, *model.potentials) if each.name not in left_out]
        rest = model.logp(terms) if terms else pt.constant(0.0)
        own = model.rvs_to_values[scalar]
        if own not in ancestors([rest]):
            raise ValueError(f"Nothing in the model depends on {name!r}, so its likelihood is flat.")

        def substituted(graph: Any, vector: Any, value: Any, other: Any, sign: Any = None) -> Any:
            swaps, offset, log_jacobian = {own: value.astype(own.dtype)}, 1, 0.0
            if second:
                swaps[model.rvs_to_values[model[second]]] = other.astype(model[second].dtype)
            for each, start in zip(others, starts[1:], strict=True):
                old = model.rvs_to_values[each]
                piece = vector[offset : offset + start.size].reshape(start.shape) if start.ndim else vector[offset]
                if sign is not None and each.name in dips:
                    log_jacobian -= pt.softplus(-piece)
                    piece = dips[each.name] + sign[offset] * pt.softplus(piece)
                swaps[old], offset = old.type.filter_variable(piece.astype(old.dtype)), offset + start.size
            return graph_replace(graph, swaps, strict=False) + log_jacobian

        def dummy(vector: Any) -> Any:
            return pm.logp(pm.Normal.dist(), vector[0])

        vector, value, sign = pt.vector("vector", shape=(size,)), pt.scalar("value"), pt.vector("sign", shape=(size,))
        inputs = [vector, value, pt.scalar("other"), sign]
        self._log_density = compile_graph(inputs, substituted(rest, *inputs) + dummy(vector), on_unused_input="ignore")
        self._log_density.trust_input = True
        with pm.Model(model=None) as flat:
            # One array holds all that changes between runs, since each shared variable is slow to compile.
            data = pm.Data("frame", np.zeros((size + 5, size)))
            free, held, other = data[-3, 0], data[-2, 0], data[-1, 0]
            vector = data[size] + (data[:size] * pm.Flat("z", shape=size)).sum(axis=1)
            prior = pt.switch(free > 0, substituted(model.logp(own_terms), vector, vector[0], other), dummy(vector))
            pm.Potential(
                "density", substituted(rest, vector, pt.switch(free > 0, vector[0], held), other, data[-4]) + prior
            )
        self._sampler = nutpie.compile_pymc_model(flat)

    def holding(self, second: float) -> Conditional:
        """With the second scalar at this unconstrained value."""
        target = copy.copy(self)
        target._second = np.array(second, dtype=float)
        return target

    def sides(self) -> list[Conditional]:
        """One target for each choice of signs. They share the compiled code, and their densities add up."""
        targets = []
        for choice in itertools.product((1.0, -1.0), repeat=len(self._dips)):
            targets.append(target := copy.copy(self))
            target._signs = np.zeros_like(self._signs)
            target._signs[[self._places[name] for name in self._dips]] = choice
        return targets

    def _set_transform(self, model: pm.Model, scalar: Any) -> None:
        transform, value = model.rvs_to_transforms[scalar], pt.vector()
        maps = [value + 0] * 2
        if transform is not None:
            maps = [direction(value, *scalar.owner.inputs) for direction in (transform.forward, transform.backward)]
        if set(model.basic_RVs) & set(ancestors(maps)):
            raise ValueError(
                f"The bounds of {scalar.name!r} depend on other variables, so its curve has no fixed range."
            )
        self._maps = pytensor.function([value], maps, mode="FAST_COMPILE")
        lower, upper = np.sort(self.natural(np.array([-800.0, 800.0])))
        unbounded = transform is None
        self.bounds = (-math.inf, math.inf) if unbounded else (float(lower), float(upper))

    def unconstrained(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            return self._maps(values)[0]

    def natural(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            return self._maps(values)[1]

    def log_density(self, points: Array, value: float) -> Array:
        """At each row of `points`, with the scalar fixed at the unconstrained `value`."""
        held = np.array(value)
        with np.errstate(all="ignore"):
            found = np.array(
                [self._log_density(point, held, self._second, self._signs) for point in np.ascontiguousarray(points)]
            )
        return np.where(found < np.inf, found, -np.inf)

    def run(self, frame: Gaussian, value: float | None, draws: int, rng: np.random.Generator, **settings: Any) -> Run:
        """Sample with the scalar at the unconstrained `value`, or free under its own prior for None."""
        flags = np.outer([value is None, value or 0.0, self._second], np.ones(len(frame.mean)))
        sampler = self._sampler.with_data(
            frame=np.ascontiguousarray(np.vstack([frame.root, frame.mean, self._signs, flags]))
        )
        trace = nutpie.sample(
            sampler,
            draws=draws,
            chains=CHAINS,
            seed=int(rng.integers(2**31)),
            progress_bar=False,
            store_gradient=True,
            save_warmup=False,
            **{"tune": 150} | settings,
        )
        stats = trace.sample_stats
        with np.errstate(all="ignore"):
            rhat = np.nan_to_num(az.rhat(trace, var_names=["z"], method="split")["z"].values, nan=np.inf).max()
        return Run(
            frame,
            trace.posterior["z"].values,
            stats["gradient"].values,
            stats["logp"].values,
            float(stats["n_steps"].values.mean()),
            float(stats["diverging"].values.mean()),
            float(rhat),
        )

    def standardized(self, rng: np.random.Generator) -> Run:
        """Short runs with the scalar free. Each standardizes the coordinates further, so the next takes fewer steps."""
        frame = self.start
        for _ in range(8):
            run = self.run(frame, None, max(200, len(frame.mean)), rng, tune=250, maxdepth=7)
            if run.rhat < ROUGH_RHAT and run.steps < 25:
                break
            frame = run.gaussian()
        return run
