"""A HistFactory workspace as a model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mixinfer.likelihood import Channel, Component, Likelihood, Parameter
from mixinfer.likelihood.model import RESERVED
from mixinfer.likelihood.modifiers import Modifier, NormSys, Scale, Shift
from mixinfer.models.base import Model, View
from mixinfer.models.constraints import Settings
from mixinfer.priors import Gamma, Normal
from mixinfer.support.validation import Array, as_column, as_counts, one_of, within
from mixinfer.templates.binning import Binning

TYPES = ("histosys", "normsys", "normfactor", "lumi", "staterror", "shapesys", "shapefactor")
PER_BIN = ("staterror", "shapesys", "shapefactor")


def by_name(entries: Iterable[Any], what: str) -> dict[str, Any]:
    """The entries of one of a workspace's lists, whose names must differ."""
    named: dict[str, Any] = {}
    for each in entries:
        if not isinstance(each["name"], str):
            raise ValueError(f"The names of {what} must be text, not {each['name']!r}.")
        if each["name"] in named:
            raise ValueError(f"Two {what} are named {each['name']!r}; rename or remove one.")
        named[each["name"]] = each
    return named


def _samples(channel: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for name, sample in by_name(channel["samples"], f"samples of channel {channel['name']!r}").items():
        yield f"Sample {name!r} of channel {channel['name']!r}", sample


def _modifiers(sample: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The data of a sample's modifiers, by type and name. Of a repeated one the last counts, as in pyhf."""
    by_type: dict[str, dict[str, Any]] = {kind: {} for kind in TYPES}
    for each in sample["modifiers"]:
        by_type[one_of(each["type"], TYPES, "modifier type")][each["name"]] = each.get("data")
    return by_type


def _per_bin(values: Any, bins: int, what: str) -> Array:
    column = as_column(values, what)
    if len(column) != bins or not bins:
        raise ValueError(f"{what} has {len(column)} values, but the channel has {bins} bins.")
    return column


def _relative(sds: Array, yields: Array) -> Array:
    return np.divide(sds, yields, out=np.zeros(len(yields)), where=(yields > 0) & (sds > 0))


class _Builder:
    """Collects parameters while it turns samples into components."""

    def __init__(self, channels: Sequence[Any], settings: Mapping[str, Any], interest: str) -> None:
        self.settings, self.interest = settings, interest
        self.parameters: list[Parameter] = []
        self.inits: dict[str, float] = {}
        self.fixed: dict[str, float] = {}
        self.kinds: dict[str, str] = {}
        self.rows: dict[str, tuple[str, ...]] = {}
        # A staterror has one factor for each bin of each channel it appears in, shared by the samples there.
        self.staterrors: dict[str, dict[str, Array]] = {}
        for channel in sorted(channels, key=lambda each: each["name"]):
            for place, sample in _samples(channel):
                with within(place):
                    nominal = _per_bin(sample["data"], np.size(channel["samples"][0]["data"]), "Its data")
                    for name, sds in _modifiers(sample)["staterror"].items():
                        terms = np.array([nominal, _per_bin(sds, len(nominal), f"Staterror {name!r}") ** 2])
                        sums = self.staterrors.setdefault(name, {})
                        sums[channel["name"]] = sums.get(channel["name"], 0) + terms

    def _declare(self, name: str, kind: str, relative_sds: Any = (0.0,)) -> tuple[str, ...]:
        """The rows of a parameter, which has one entry for each of `relative_sds`."""
        size = len(relative_sds)
        if self.kinds.setdefault(name, kind) != kind or len(self.rows.get(name, relative_sds)) != size:
            raise ValueError(f"The modifiers named {name!r} differ in type or in their number of bins.")
        if name in self.rows:
            return self.rows[name]
        with within(f"Parameter {name!r}"):
            settings = Settings(self.settings.get(name, {}), kind, size)
            priors = [settings.prior(index, float(sd)) for index, sd in enumerate(relative_sds)]
        label = f"{name}_nuisance" if name in RESERVED else name
        rows = self.rows[name] = tuple(f"{label}[{i}]" if kind in PER_BIN else label for i in range(size))
        self.inits |= {row: settings.init(index) for index, row in enumerate(rows)}
        self.fixed |= {row: self.inits[row] for row, prior in zip(rows, priors, strict=True) if prior is None}
        free = {index: prior for index, prior in enumerate(priors) if prior is not None}
        families = {type(prior) for prior in free.values()}
        # Simulation statistics belong to one analysis, whatever they are called.
        shared = kind not in ("staterror", "shapesys")
        if kind in PER_BIN and families in ({Normal}, {Gamma}):
            columns = np.array([[prior.mean, prior.sd] for prior in free.values()]).T[:, :, None]
            self.parameters.append(Parameter(label, families.pop()(*columns), tuple(map(str, free)), shared))
        else:
            self.parameters += [Parameter(rows[index], prior, shared=shared) for index, prior in free.items()]
        return rows

    def _factor(self, kind: str, name: str, data: Any, nominal: Array, channel: str) -> Scale:
        bins = len(nominal)
        if kind == "staterror":
            parts = self.staterrors[name]
            totals, variances = np.hstack(list(parts.values()))
            first = sum(sums.shape[1] for other, sums in parts.items() if other < channel)
            return Scale(self._declare(name, kind, _relative(variances**0.5, totals))[first : first + bins])
        if kind == "shapesys":
            if self.kinds.get(name) == kind:
                raise ValueError(f"Shapesys {name!r} is in two samples, which HistFactory does not allow.")
            sds = _per_bin(data, bins, f"Shapesys {name!r}")
            return Scale(self._declare(name, kind, _relative(sds, nominal)))
        return Scale(self._declare(name, kind, np.zeros(bins if kind in PER_BIN else 1)))

    def _component(self, sample: Mapping[str, Any], channel: str) -> Component:
        nominal, by_type = as_column(sample["data"], "Its data"), _modifiers(sample)
        modifiers: list[Modifier] = []
        if shapes := by_type.pop("histosys"):
            down, up = (
                [_per_bin(data[side], len(nominal), f"Histosys {name!r}") for name, data in shapes.items()]
                for side in ("lo_data", "hi_data")
            )
            rows = tuple(self._declare(name, "alpha")[0] for name in shapes)
            modifiers.append(Shift(rows, (down - nominal).T, (up - nominal).T))
        moving = {}
        for name, data in by_type.pop("normsys").items():
            row, sides = self._declare(name, "alpha")[0], np.array([data["lo"], data["hi"]], dtype=float)
            if not (np.isfinite(sides) & (sides > 0)).all():
                raise ValueError(f"Normsys {name!r} needs lo and hi above 0, not {data['lo']} and {data['hi']}.")
            if (sides != 1).any():
                moving[row] = sides
        if moving:
            modifiers.append(NormSys(tuple(moving), *np.array(list(moving.values())).T))
        signal = self.interest in by_type["normfactor"]
        modifiers += [
            self._factor(kind, name, data, nominal, channel)
            for kind, group in by_type.items()
            for name, data in group.items()
            if (kind, name) != ("normfactor", self.interest)
        ]
        return Component(sample["name"], nominal, tuple(modifiers), signal)

    def channel(self, channel: Mapping[str, Any]) -> Channel:
        components = []
        for place, sample in _samples(channel):
            with within(place):
                components.append(self._component(sample, channel["name"]))
        if not components:
            raise ValueError(f"Channel {channel['name']!r} has no samples.")
        return Channel(channel["name"], tuple(map(str, range(len(components[0].nominal)))), tuple(components))


class WorkspaceModel(Model):
    """A HistFactory model, from :func:`read_workspace`. Its parameter of interest, `poi`, is called mu."""

    default_parameter = "mu"

    def __init__(self, channels: Sequence[Any], config: Mapping[str, Any], poi: str | None = None) -> None:
        self.poi = poi or config["poi"]
        if not by_name(channels, "channels"):
            raise ValueError("The workspace has no channels.")
        settings = by_name(config.get("parameters", []), "parameters of the measurement")
        builder = _Builder(channels, settings, self.poi)
        built = tuple(builder.channel(channel) for channel in channels)
        self._rows, self._inits = builder.rows, builder.inits
        self._stated_fixed = [name for name in self._rows if settings.get(name, {}).get("fixed")]
        self.core = Likelihood(built, tuple(builder.parameters), "mu", fixed=builder.fixed)
        self._refusal, self._poi_init = None, 1.0
        if not any(each.signal for channel in built for each in channel.components):
            factors = sorted(name for name, kind in builder.kinds.items() if kind == "normfactor")
            if poi and factors:
                one_of(poi, factors, "normfactor")
            self._refusal = (
                f"The parameter of interest is {self.poi!r}, but no sample has a normfactor of that name. "
                "Apply a signal patch with patchset= (--patchset)"
                + (f", or choose one of {factors} with poi= (--poi)." if factors else ".")
            )
            self.notes = (self._refusal,)
        elif self.poi in builder.kinds:
            raise ValueError(f"The modifiers named {self.poi!r} differ in type.")
        else:
            with within(f"Parameter {self.poi!r}"):
                self._set_interest(Settings(settings.get(self.poi, {}), "normfactor", 1))

    def _set_interest(self, settings: Settings) -> None:
        """Only a negative lower bound is kept. Others would cut the curve short, and move the limits."""
        self.notes, self._poi_init = (
            (f"mu is the workspace's {self.poi}.",) * (self.poi != "mu"),
            settings.init(0),
        )
        signal, background = self._parts(self._inits)
        emptying = (-background[signal > 0] / signal[signal > 0]).max(initial=-math.inf)
        stated = settings.entry("bounds", 0, (0.0, math.inf))[0]
        if (lower := float(max(stated, emptying))) < 0:
            reason = "as the workspace states" if lower == stated else "where a bin's nominal rate reaches 0"
            self.core = replace(self.core, bounds=(lower, math.inf))
            self.notes += (f"The curve starts at mu = {lower:.4g}, {reason}. The flat prior starts at 0.",)

    @property
    def views(self) -> list[View]:
        return [(Binning(channel.bins), {}) for channel in self.core.channels]

    def _build(self, parameter: str, events: float | None, channel: str) -> Likelihood:
        if self._refusal:
            raise ValueError(self._refusal)
        if parameter != "mu":
            raise ValueError("A workspace's curve is in its signal strength, mu; curve.to('s') rescales it.")
        return self.core

    def _parts(self, entries: Mapping[str, float]) -> tuple[Array, Array]:
        signal, background = replace(self.core, parameters=(), fixed=entries).parts(np, np.empty((0, 1)))
        return signal[:, 0], background[:, 0]

    def expected_counts(self, values: Mapping[str, Any] | None = None) -> dict[str, Array]:
        """Each channel's expected counts, at values named as in the workspace, or else at the inits."""
        rows = {self.poi: ("mu",)} | self._rows
        entries = self._inits | {"mu": self._poi_init}
        for name, value in (values or {}).items():
            own = rows[one_of(name, rows, "parameter")]
            if np.size(value) not in (1, len(own)):
                raise ValueError(f"Parameter {name!r} takes {len(own)} values, not {np.size(value)}.")
            entries |= dict(zip(own, np.broadcast_to(np.ravel(value), len(own)), strict=True))
        signal, background = self._parts(entries)
        ends = np.cumsum([len(channel.bins) for channel in self.core.channels])
        parts = np.split(entries["mu"] * signal + background, ends[:-1])
        return {channel.name: part for channel, part in zip(self.core.channels, parts, strict=True)}

    def counts(self, observed: Any) -> Array:
        if isinstance(observed, Mapping):
            for channel in self.core.channels:
                if channel.name not in observed:
                    raise ValueError(f"No observation is named as channel {channel.name!r}; they are {list(observed)}.")
                if (size := np.size(observed[channel.name])) != len(channel.bins):
                    raise ValueError(
                        f"Channel {channel.name!r} has {len(channel.bins)} bins, but {size} observed counts."
                    )
            observed = np.concatenate([np.ravel(observed[channel.name]) for channel in self.core.channels])
        counts = as_counts(observed, "Each observed count", whole=False).ravel()
        if len(counts) != len(self.core.bins):
            raise ValueError(f"The workspace has {len(self.core.bins)} bins, but {len(counts)} counts were observed.")
        return counts

    def totals(self) -> dict[str, float]:
        signal, background = self._parts(self._inits)
        return {"signal": float(signal.sum()), "background": float(background.sum())}

    def scales(self, parameter: str, events: float | None) -> dict[str, float]:
        signal = self.totals()["signal"]
        return {"mu": 1.0} | ({"s": signal} if signal > 0 else {})

    def _fixed(self, parameter: str) -> dict[str, str]:
        return {row: f"{self._inits[row]:g}" for name in self._stated_fixed for row in self._rows[name]}

    def __repr__(self) -> str:
        return self._describe(self.core)
