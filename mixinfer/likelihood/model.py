"""Expected counts as a function of the parameters."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.likelihood.flatten import flatten
from mixinfer.likelihood.graph import SPARE, Graph, as_index, floored
from mixinfer.likelihood.modifiers import Channel, Component, Formula, Modifier, Pooled, Scale, Series, Shift
from mixinfer.likelihood.parameters import Parameter, merge_parameters
from mixinfer.likelihood.reach import Reach
from mixinfer.likelihood.space import Coordinates, Values
from mixinfer.priors import Flat, Prior
from mixinfer.priors.families import FreeFactor
from mixinfer.support.validation import Array, one_of

MOST_PARAMETERS, MOST_BINS = 20_000, 10_000  # so that a mistaken input is refused before it fills the memory
MANY_SCALARS = 40  # from here on, importance sampling seldom works, and NumPy is too slow for the fits


@dataclass(frozen=True, eq=False)
class Likelihood:
    """λ = strength · Σ signals + Σ backgrounds, for channels end to end.

    A `conditional` model is the pure mixture λ = N · (strength · signal shape + (1 − strength) · background shape).

    The parameter of `interest`, t, is the `strength` unless :meth:`about` chose another. That one's prior is no
    part of the model any more, and only stays as a `guide` to where it lies. `parameters` holds the rest.
    Their values x have shape (rows, points), rates (bins, points), and counts (experiments, bins).
    """

    channels: tuple[Channel, ...]
    parameters: tuple[Parameter, ...] = ()
    interest: str = "s"
    conditional: bool = False
    bounds: tuple[float, float] = (0.0, math.inf)
    fixed: Mapping[str, float] = field(default_factory=dict)
    strength: str = ""
    guide: Parameter | None = None

    def __post_init__(self) -> None:
        # Priors of one family are evaluated together, which is fastest with them side by side.
        ordered = sorted(self.parameters, key=lambda parameter: type(parameter.prior).__name__)
        object.__setattr__(self, "parameters", tuple(ordered))
        object.__setattr__(self, "strength", self.strength or self.interest)
        nuisances = len(self.rows) - (self.strength != self.interest)
        if nuisances > MOST_PARAMETERS:
            raise ValueError(
                f"The model has {nuisances:,} nuisance parameters; the limit is {MOST_PARAMETERS:,}. "
                "Use fewer bins or variations."
            )
        if (bins := sum(len(channel.bins) for channel in self.channels)) > MOST_BINS:
            raise ValueError(f"The model has {bins:,} bins; the limit is {MOST_BINS:,}.")
        names = Counter([self.interest, *(parameter.name for parameter in self.parameters)])
        if repeated := sorted(name for name, uses in names.items() if uses > 1):
            raise ValueError(f"The name {repeated[0]!r} is used for two different parameters; rename one.")

    @cached_property
    def rows(self) -> tuple[str, ...]:
        """The name of each entry of x."""
        return tuple(row for parameter in self.parameters for row in parameter.rows)

    @cached_property
    def bins(self) -> tuple[str, ...]:
        if len(self.channels) == 1:
            return self.channels[0].bins
        return tuple(f"{channel.name}: {label}" for channel in self.channels for label in channel.bins)

    @cached_property
    def components(self) -> list[Component]:
        return [component for channel in self.channels for component in channel.components]

    @cached_property
    def graph(self) -> Graph:
        return flatten(self.channels, self.strength, self.conditional)

    @cached_property
    def space(self) -> Coordinates:
        """In which the integrals run."""
        return Coordinates(self.parameters)

    @cached_property
    def values(self) -> Values:
        """In which the fits run."""
        return Values(self.parameters)

    @cached_property
    def large(self) -> bool:
        """Whether the compiled kernel is worth its loading time."""
        return sum(each.labels is None for each in self.parameters) > MANY_SCALARS

    @cached_property
    def signed(self) -> bool:
        """Whether a background or a rate can fall below 0, and so meet its floor."""
        if (self.bounds[0] < 0 and self.guide is None) or any(each.nominal.min() < 0 for each in self.components):
            return True
        negative = {row for each in self.parameters if each.domain[0] < 0 for row in each.rows}
        negative |= {row for row, value in (*self.fixed.items(), (self.interest, self.bounds[0])) if value < 0}
        return any(
            isinstance(each, Shift | Formula | Pooled)
            or (isinstance(each, Scale) and not negative.isdisjoint(each.rows))
            for _, each in self._modifiers()
        )

    @cached_property
    def places(self) -> Array:
        """The graph's node for each row."""
        return np.array([self.graph.inputs.get(row, SPARE) for row in self.rows], dtype=int)

    @cached_property
    def place_of_interest(self) -> int:
        return self.graph.inputs.get(self.interest, SPARE)

    @cached_property
    def reach(self) -> Reach:
        return Reach(self.graph, self.places)

    @cached_property
    def constants(self) -> Array:
        """The constant node and the inputs, with the fixed ones set."""
        self._require_tabulated()
        return np.array([1.0, 0.0, *(self.fixed.get(row, 0.0) for row in self.graph.inputs)])

    def _require_tabulated(self) -> None:
        """Past its range a series is wild, so nothing may hold its row there, or let it go there."""
        for each in (each for _, each in self._modifiers() if isinstance(each, Series)):
            (row,) = each.rows
            own = [other.domain for other in self.parameters if other.name == row]
            low, high = (self.fixed[row],) * 2 if row in self.fixed else own[0] if own else self.bounds
            if low < each.lower or high > each.upper:
                raise ValueError(
                    f"The reweighting {row!r} is tabulated from {each.lower:.6g} to {each.upper:.6g}, and cannot be "
                    f"taken to {low if low < each.lower else high:g}. Give its mi.Reweight a wider prior."
                )

    @cached_property
    def _where(self) -> tuple[Any, Any]:
        """The nodes of x, and those that are constant."""
        constant = [0, *(node for row, node in self.graph.inputs.items() if row in self.fixed)]
        return as_index(self.places), as_index(np.array(constant))

    def nodes(self, t: Any, x: Array) -> Array:
        """Room for the graph's nodes, with the inputs set."""
        t, (free, constant) = np.ravel(t), self._where
        nodes = np.empty((self.graph.offsets[-1], len(t) if x.shape[1] == 1 else x.shape[1]))
        nodes[constant], nodes[free] = self.constants[constant, None], x
        nodes[self.place_of_interest] = t
        return nodes

    def parts(self, xp: Any, t: Any, x: Any) -> tuple[Any, Any]:
        """Each bin's background and its signal, before any floor. `xp` is numpy or pytensor.tensor."""
        if xp is not np:
            position: dict[str | None, int] = {row: index for index, row in enumerate([*self.rows, self.interest])}
            sources = [
                position.get(row, len(position) + node) for node, row in enumerate([None, None, *self.graph.inputs])
            ]
            column = xp.concatenate([x, xp.reshape(t, (1, 1)), self.constants[:, None]])
            both = self.graph.tensor(xp, column[np.array(sources)])
        elif self.large:
            from mixinfer.likelihood.compiled import parts

            both = parts(self, t, x)
        else:
            both = self.graph.layers[-1].evaluate(np, self.graph.fill(self.nodes(t, x)))
        bins = self.graph.layers[-1].size // 2
        return both[:bins], both[bins:]

    def rates(self, xp: Any, t: Any, x: Any, events: Any = 1.0) -> Any:
        """Expected counts. Only a conditional model uses `events`."""
        background, signal = self.parts(xp, t, x)
        rates = floored(xp, background, signal) if self.signed else background + signal
        return rates * events if self.conditional else rates

    def line(self, x: Array, t: Any = 0.0) -> tuple[Array, Array]:
        """The slope of the rates in t, and where their tangent at `t` meets t = 0; before any floor."""
        step, points = 1.0 if self.linear else 1e-4, x.shape[1]
        t = np.zeros(points) + (0.0 if self.linear else t)
        background, signal = self.parts(np, np.concatenate([t, t + step]), np.concatenate([x, x], axis=1))
        slope = (background[:, points:] - background[:, :points] + (signal[:, points:] - signal[:, :points])) / step
        return slope, background[:, :points] + signal[:, :points] - t * slope

    def yields(self, t: Any, x: Array) -> list[list[Array]]:
        """For each channel, each component's part of the rates. Where a floor acts, it scales them alike."""
        cells = self.graph.cells.evaluate(np, self.graph.fill(self.nodes(t, x)))
        found, start = [], 0
        for channel in self.channels:
            shape = len(channel.components), len(channel.bins), cells.shape[1]
            own, start = cells[start : start + shape[0] * shape[1]].reshape(shape), start + shape[0] * shape[1]
            if self.signed:
                backgrounds = np.array([not each.signal for each in channel.components])
                own[backgrounds] *= own[backgrounds].sum(axis=0) > 0
                own *= own.sum(axis=0) > 0
            found.append(list(own))
        return found

    def log_likelihood(self, counts: Array, t: Array, x: Array) -> Array:
        """Poisson log L without the factorials, with shape (experiments, points).

        `x` has shape (rows, groups, points). With one group, all experiments meet all points; else each has
        its own group. `t` broadcasts to (groups, points).
        """
        size, groups, points = x.shape
        rates = self.rates(np, t + np.zeros((groups, points)), x.reshape(size, groups * points))
        return self.poisson(counts, rates.reshape(-1, groups, points))

    def poisson(self, counts: Array, rates: Array) -> Array:
        """The same from rates of shape (bins, groups, points)."""
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(rates)
        # A vanishing rate is harmless in a bin without events, and 0 · −inf must not spoil that.
        impossible = None if logs.min() > -np.inf else ~(rates > 0)
        if impossible is not None:
            logs[impossible] = 0

        def weighted(by: Array, per_bin: Array) -> Array:
            return by @ per_bin[:, 0] if rates.shape[1] == 1 else np.einsum("ej,jep->ep", by, per_bin)

        result = weighted(counts, logs)
        if not self.conditional:
            result -= rates.sum(axis=0)
        if impossible is not None:
            result[(weighted(counts, impossible) > 0) | np.isnan(rates).any(axis=0)] = -np.inf
        return result

    def vector(self, values: Mapping[str, ArrayLike] | None = None) -> Array:
        """An x of shape (rows, 1): the priors' nominal values, apart from those in `values`."""
        x = self.values.centre.copy()
        for name, value in (values or {}).items():
            x[self.slices[one_of(name, self.slices, "nuisance parameter")], 0] = np.ravel(value)
        return x

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Each parameter's rows."""
        ends = np.cumsum([len(each.rows) for each in self.parameters]).tolist()
        return {each.name: slice(end - len(each.rows), end) for each, end in zip(self.parameters, ends, strict=True)}

    def changed(self, **changes: Any) -> Likelihood:
        """A copy with other parameters or bounds, which shares the graph."""
        other = replace(self, **changes)
        vars(other)["graph"] = self.graph
        return other

    def with_parameters(self, others: Collection[Parameter]) -> Likelihood:
        """These take the place of those with their names."""
        by_name = {each.name: each for each in others}
        return self.changed(parameters=tuple(by_name.get(each.name, each) for each in self.parameters))

    def fixing(self, values: Mapping[str, ArrayLike]) -> Likelihood:
        """The same model with the named parameters held at `values`."""
        x = dict(zip(self.rows, self.vector(values)[:, 0], strict=True))
        held = {row: x[row] for each in self.parameters if each.name in values for row in each.rows}
        free = tuple(each for each in self.parameters if each.name not in values)
        return self.changed(parameters=free, fixed={**self.fixed, **held})

    def only(self, names: Sequence[str]) -> tuple[Likelihood, Array]:
        """The named channels with the parameters that act on them, and which of the bins those are."""
        known = [each.name for each in self.channels]
        # A joint model's member stands for all its channels.
        members = ([each for each in known if each.startswith(f"{name}.") and name not in known] for name in names)
        found = (own or [one_of(name, known, "channel")] for name, own in zip(names, members, strict=True))
        if not (chosen := [name for own in found for name in own]):
            raise ValueError(f"Name at least one of the channels {known}.")
        channels = tuple(each for each in self.channels if each.name in chosen)
        used = {
            row for channel in channels for part in channel.components for each in part.modifiers for row in each.rows
        }
        parameters = tuple(each for each in self.parameters if not used.isdisjoint(each.rows))
        bins = np.repeat(np.isin(known, chosen), [len(each.bins) for each in self.channels])
        return replace(self, channels=channels, parameters=parameters), bins

    def released(self, prior: Prior | None = None, typical: float = 1.0) -> Likelihood:
        """The model with no parameter of interest: that has joined the rest, by default with a flat prior."""
        lower, upper = self.bounds
        if prior is None:
            free = self.bounds == (0, math.inf)
            prior = (
                Flat(typical=typical)
                if free
                else FreeFactor(max(lower, -1e9 * typical), min(upper, 1e9 * typical), typical)
            )
        return self.changed(
            parameters=(*self.parameters, Parameter(self.interest, prior, bounds=self.bounds)), interest=""
        )

    def about(self, name: str, prior: Prior) -> Likelihood:
        """The model with `name` as its parameter of interest. The one before it joins the rest, with this `prior`."""
        guide = next(each for each in self.parameters if each.name == name)
        before = Parameter(self.interest, prior, shared=True, bounds=self.bounds)
        others = (*(each for each in self.parameters if each is not guide), before)
        return self.changed(parameters=others, interest=name, bounds=guide.domain, guide=guide)

    @cached_property
    def linear(self) -> bool:
        """Whether the parameter of interest is only ever a factor."""
        uses = (each for _, each in self._modifiers() if self.interest in each.rows)
        return self.guide is None or (not self.conditional and all(isinstance(each, Scale) for each in uses))

    @cached_property
    def own_strengths(self) -> list[str]:
        """The names that :meth:`apart` gives the strengths of several signals."""
        names = list(dict.fromkeys(f"mu_{each.name}" for each in self.components if each.signal))
        free = self.guide is None and self.slices.keys().isdisjoint(names) and self.fixed.keys().isdisjoint(names)
        return names if names != ["mu_signal"] and free else []

    def apart(self, name: str) -> Likelihood:
        """From a model in mu: each signal has a strength of its own, with a flat prior. `name` is of interest."""

        def scaled(each: Component) -> Component:
            return replace(each, modifiers=(*each.modifiers, Scale((f"mu_{each.name}",)))) if each.signal else each

        strengths = {own: Parameter(own, Flat(), shared=True) for own in self.own_strengths}
        guide = strengths.pop(name)
        return replace(
            self,
            channels=tuple(replace(each, components=tuple(map(scaled, each.components))) for each in self.channels),
            parameters=(*self.parameters, *strengths.values()),
            interest=name,
            bounds=guide.domain,
            fixed={**self.fixed, self.strength: 1.0},
            guide=guide,
        )

    def _modifiers(self) -> Iterator[tuple[Component, Modifier]]:
        return ((component, modifier) for component in self.components for modifier in component.modifiers)

    @cached_property
    def efficiency(self) -> Parameter | None:
        """A parameter that multiplies the whole signal and does nothing else, if there is one."""
        if self.conditional or self.bounds[0] != 0 or self.interest != self.strength:
            return None
        signals = [each for each in self.components if each.signal]
        factors = {modifier.rows for each, modifier in self._modifiers() if each.signal and isinstance(modifier, Scale)}
        for parameter in self.parameters:
            if parameter.labels is None and parameter.rows in factors and parameter.domain[0] >= 0:
                uses = [pair for pair in self._modifiers() if parameter.name in pair[1].rows]
                alone = all(isinstance(each, Scale) and each.rows == parameter.rows for _, each in uses)
                if alone and [each for each, _ in uses] == signals and parameter.prior.proper:
                    return parameter
        return None

    @cached_property
    def without_efficiency(self) -> Likelihood:
        """The model in t · efficiency."""
        if self.efficiency is None:
            return self
        return self.fixing({self.efficiency.name: 1.0}).changed(bounds=(0.0, math.inf))

    @cached_property
    def tail_power(self) -> float:
        """k, where L falls like t^−k in the end, because factors on the signal can be near 0."""
        scalars = {each.rows: each for each in self.parameters if each.labels is None}
        slowest: dict[tuple[str, ...], float] = {}
        for component in self.components:
            if component.signal and component.nominal.any():
                rows = (each.rows for each in component.modifiers if isinstance(each, Scale))
                powers = {each: scalars[each].bounded_prior.power_at_zero for each in rows if each in scalars}
                if not powers or self.interest != self.strength:
                    return math.inf
                weakest = min(powers, key=powers.__getitem__)
                slowest[weakest] = powers[weakest]
        return sum(slowest.values())


def join(models: Sequence[Likelihood]) -> Likelihood:
    """One model for all the channels, with parameters shared by name."""
    fixed = {row: value for model in models for row, value in model.fixed.items()}
    for model in models:
        differing = [row for row, value in model.fixed.items() if fixed[row] != value]
        for row in (*differing, *(row for row in model.rows if row in fixed)):
            raise ValueError(
                f"The shared parameter {row!r} is fixed at {fixed[row]:g} in one model, but not in another. "
                "Join the models first, and fix it in the joint one."
            )
    return Likelihood(
        tuple(channel for model in models for channel in model.channels),
        merge_parameters([parameter for model in models for parameter in model.parameters]),
        models[0].interest,
        bounds=(max(model.bounds[0] for model in models), min(model.bounds[1] for model in models)),
        fixed=fixed,
    )
