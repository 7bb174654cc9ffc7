"""Expected counts as a function of the signal and the nuisance parameters."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.likelihood.modifiers import ONE, Modifier, Normalize, Scale
from mixinfer.likelihood.reach import Reach
from mixinfer.likelihood.space import Space
from mixinfer.priors import Prior
from mixinfer.support.validation import Array, one_of

MOST_PARAMETERS = 2000
RESERVED = ("mu", "rate", "observed", "bin", "chain", "draw")  # in our models and their traces


@dataclass(frozen=True, eq=False)
class Parameter:
    """A nuisance parameter: a scalar, or a vector with `labels` whose prior holds columns.

    `shared` marks one that the user named, and which is the same wherever that name recurs.
    """

    name: str
    prior: Prior
    labels: tuple[str, ...] | None = None
    shared: bool = False
    description: str = ""

    def __str__(self) -> str:
        return self.description or str(self.prior)

    @cached_property
    def rows(self) -> tuple[str, ...]:
        return (self.name,) if self.labels is None else tuple(f"{self.name}[{label}]" for label in self.labels)


@dataclass(frozen=True, eq=False)
class Component:
    """One source of events. A signal's yields are those for one unit of the parameter of interest."""

    name: str
    nominal: Array
    modifiers: tuple[Modifier, ...] = ()
    signal: bool = False


@dataclass(frozen=True, eq=False)
class Channel:
    """A check sums neighbouring bins until at most `checked_bins` remain."""

    name: str
    bins: tuple[str, ...]
    components: tuple[Component, ...]
    checked_bins: int | None = None


@dataclass(frozen=True, eq=False)
class Likelihood:
    """λ = t · Σ signals + Σ backgrounds, for channels end to end, where t is the parameter of interest.

    A `conditional` model is the pure mixture λ = N · (t · signal shape + (1 − t) · background shape).
    Nuisance values x have shape (rows, points), rates (bins, points), and counts (experiments, bins).
    """

    channels: tuple[Channel, ...]
    parameters: tuple[Parameter, ...] = ()
    interest: str = "s"
    conditional: bool = False
    bounds: tuple[float, float] = (0.0, math.inf)
    fixed: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Priors of one family are evaluated together, which needs them side by side.
        ordered = sorted(self.parameters, key=lambda parameter: type(parameter.prior).__name__)
        object.__setattr__(self, "parameters", tuple(ordered))
        if len(self.rows) > MOST_PARAMETERS:
            raise ValueError(
                f"The model has {len(self.rows)} nuisance parameters; the limit is {MOST_PARAMETERS}. "
                "Use fewer bins or variations."
            )
        names = [self.interest, *(parameter.name for parameter in self.parameters)]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"The name {repeated[0]!r} is used for two different parameters; rename one.")

    @cached_property
    def rows(self) -> tuple[str, ...]:
        """The name of each entry of the nuisance vector."""
        return tuple(row for parameter in self.parameters for row in parameter.rows)

    @cached_property
    def bins(self) -> tuple[str, ...]:
        if len(self.channels) == 1:
            return self.channels[0].bins
        return tuple(f"{channel.name}: {label}" for channel in self.channels for label in channel.bins)

    @cached_property
    def space(self) -> Space:
        return Space([(parameter.prior, len(parameter.rows)) for parameter in self.parameters])

    @cached_property
    def reach(self) -> Reach:
        moved: dict[str, set[int | None]] = {row: set() for row in self.rows}  # None stands for many bins
        first = 0
        for channel in self.channels:
            for component in channel.components:
                mixed = self.conditional or any(isinstance(each, Normalize) for each in component.modifiers)
                for modifier in component.modifiers:
                    binwise = isinstance(modifier, Scale) and len(modifier.rows) == len(channel.bins) and not mixed
                    for index, row in enumerate(modifier.rows, first):
                        moved.get(row, set()).add(index if binwise else None)
            first += len(channel.bins)
        only = {row: next(iter(bins)) for row, bins in enumerate(moved.values()) if len(bins) == 1}
        return Reach(len(self.rows), len(self.bins), {row: home for row, home in only.items() if home is not None})

    def _modifiers(self) -> Iterator[tuple[Component, Modifier]]:
        for channel in self.channels:
            for component in channel.components:
                yield from ((component, modifier) for modifier in component.modifiers)

    @cached_property
    def _readers(self) -> dict[Modifier, tuple[Any, Array | None, Array | None]]:
        """For each modifier: where its rows are in x, which of them are free, and the values of the rest."""
        position = {row: index for index, row in enumerate(self.rows)}
        known, readers = {ONE: 1.0, **self.fixed}, {}
        for _, modifier in self._modifiers():
            index = np.array([position.get(row, 0) for row in modifier.rows], dtype=int)
            free = np.array([row in position for row in modifier.rows], dtype=float)[:, None]
            constants = np.array([0.0 if row in position else known[row] for row in modifier.rows])[:, None]
            where = slice(int(index[0]), int(index[-1]) + 1) if len(index) and (np.diff(index) == 1).all() else index
            readers[modifier] = (
                where if free.any() else None,
                *((None, None) if free.all() else (free, constants)),
            )
        return readers  # type: ignore[return-value]

    def yields(self, xp: Any, component: Component, x: Any) -> Any:
        """One component's yields, with shape (bins, points), or (bins, 1) if nothing moves them."""
        yields = component.nominal[:, None]
        for modifier in component.modifiers:
            where, free, constants = self._readers[modifier]
            if where is None:
                values = constants
            elif xp is not np and len(modifier.rows) == 1:
                values = xp.specify_broadcastable(x[where], 0)
            else:
                values = x[where] if free is None else x[where] * free + constants
            yields = modifier.apply(xp, yields, values)
        return yields

    def parts(self, xp: Any, x: Any) -> tuple[Any, Any]:
        """The slope of the rates in t, and the rates at t = 0; for a conditional model, per event."""

        def summed(signal: bool) -> Any:
            blocks = []
            for channel in self.channels:
                terms = [self.yields(xp, each, x) for each in channel.components if each.signal == signal]
                blocks.append(sum(terms[1:], terms[0]) if terms else np.zeros((len(channel.bins), 1)))
            if len(blocks) == 1:
                return blocks[0]
            stretch = np.zeros((1, x.shape[1] if xp is np else 1))
            return xp.concatenate([block + stretch for block in blocks])

        signal, background = summed(True), summed(False)
        if not self.conditional:
            return signal, background
        background = background / background.sum(axis=0, keepdims=True)
        return signal / signal.sum(axis=0, keepdims=True) - background, background

    def rates(self, xp: Any, t: Any, x: Any, events: Any = 1.0) -> Any:
        """Expected counts, for `xp` = numpy or pytensor.tensor. Only a conditional model uses `events`."""
        slope, background = self.parts(xp, x)
        rates = slope * t + background
        return rates * events if self.conditional else rates

    def log_likelihood(self, counts: Array, t: Array, x: Array) -> Array:
        """Poisson log L without the factorials, with shape (experiments, points); −inf for negative rates.

        `x` has shape (rows, groups, points). With one group, all experiments meet all points; else each has
        its own group. `t` broadcasts to (groups, points).
        """
        size, groups, points = x.shape
        spread = np.broadcast_to(t, (groups, points)).reshape(1, -1)
        rates = self.rates(np, spread, x.reshape(size, groups * points)).reshape(-1, groups, points)
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(rates)
        # A vanishing rate is harmless in a bin without events, and 0 · −inf must not spoil that.
        impossible = None if logs.min() > -np.inf else ~(rates > 0)
        if impossible is not None:
            logs[impossible] = 0

        def weighted(by: Array, per_bin: Array) -> Array:
            return by @ per_bin[:, 0] if groups == 1 else np.einsum("ej,jep->ep", by, per_bin)

        result = weighted(counts, logs)
        if not self.conditional:
            result -= rates.sum(axis=0)
        if impossible is not None:
            result[(weighted(counts, impossible) > 0) | ~(rates >= -1e-15).all(axis=0)] = -np.inf
        return result

    def vector(self, values: Mapping[str, ArrayLike] | None = None) -> Array:
        """A nuisance vector of shape (rows, 1): the priors' nominal values, apart from those in `values`."""
        given = dict(values or {})
        for name in given:
            one_of(name, [parameter.name for parameter in self.parameters], "nuisance parameter")
        entries = [
            np.broadcast_to(np.ravel(given.get(each.name, _nominal(each.prior))), len(each.rows))
            for each in self.parameters
        ]
        return np.concatenate([np.empty(0), *entries])[:, None]

    def fixing(self, values: Mapping[str, ArrayLike]) -> Likelihood:
        """The same model with the named parameters held at `values`."""
        x = dict(zip(self.rows, self.vector(values)[:, 0], strict=True))
        held = {row: x[row] for each in self.parameters if each.name in values for row in each.rows}
        free = tuple(each for each in self.parameters if each.name not in values)
        return replace(self, parameters=free, fixed={**self.fixed, **held})

    @cached_property
    def efficiency(self) -> Parameter | None:
        """A parameter that multiplies the whole signal and does nothing else, if there is one."""
        signals = [each for channel in self.channels for each in channel.components if each.signal]
        factors = {modifier.rows for each, modifier in self._modifiers() if each.signal and isinstance(modifier, Scale)}
        for parameter in self.parameters:
            if parameter.labels is None and parameter.rows in factors and parameter.prior.lower >= 0:
                uses = [pair for pair in self._modifiers() if parameter.name in pair[1].rows]
                alone = all(isinstance(each, Scale) and each.rows == parameter.rows for _, each in uses)
                if alone and [each for each, _ in uses] == signals and self.bounds[0] == 0 and not self.conditional:
                    return parameter
        return None

    @cached_property
    def without_efficiency(self) -> Likelihood:
        """The model in t · efficiency."""
        if self.efficiency is None:
            return self
        return replace(self.fixing({self.efficiency.name: 1.0}), bounds=(0.0, math.inf))

    @cached_property
    def tail_power(self) -> float:
        """k, where L falls like t^−k in the end, because factors on the signal can be near 0."""
        powers = {each.rows: each.prior.power_at_zero for each in self.parameters if each.labels is None}
        slowest: dict[tuple[str, ...], float] = {}
        for component in (each for channel in self.channels for each in channel.components):
            if component.signal and component.nominal.any():
                factors = [each.rows for each in component.modifiers if isinstance(each, Scale) and each.rows in powers]
                if not factors:
                    return math.inf
                weakest = min(factors, key=powers.__getitem__)
                slowest[weakest] = powers[weakest]
        return sum(slowest.values())


def _nominal(prior: Prior) -> Any:
    centre = getattr(prior, "mu", prior.mean)
    return centre if np.all((centre > prior.lower) & (centre < prior.upper)) else prior.quantile(np.array(0.0))


def merge_parameters(parameters: Sequence[Parameter]) -> tuple[Parameter, ...]:
    """One parameter for each name. Those that share a name must share a prior."""
    merged: dict[str, Parameter] = {}
    for each in parameters:
        first = merged.setdefault(each.name, each)
        if first is not each and not (
            first.shared and each.shared and first.rows == each.rows and repr(first.prior) == repr(each.prior)
        ):
            raise ValueError(
                f"The name {each.name!r} stands for two different parameters, with the priors {first.prior} "
                f"({len(first.rows)} values) and {each.prior} ({len(each.rows)}). Rename one, or make them agree."
            )
    return tuple(merged.values())


def join(models: Sequence[Likelihood]) -> Likelihood:
    """One model for all the channels, with parameters shared by name."""
    return Likelihood(
        tuple(channel for model in models for channel in model.channels),
        merge_parameters([parameter for model in models for parameter in model.parameters]),
        models[0].interest,
        bounds=(max(model.bounds[0] for model in models), min(model.bounds[1] for model in models)),
        fixed={row: value for model in models for row, value in model.fixed.items()},
    )
