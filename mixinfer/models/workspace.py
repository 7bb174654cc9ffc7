"""A HistFactory workspace as a model."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from mixinfer.likelihood import Channel, Component, Likelihood, Parameter
from mixinfer.likelihood.modifiers import ONE, Modifier, NormSys, Scale, Shift
from mixinfer.likelihood.parameters import RESERVED
from mixinfer.models.constraints import PER_BIN, Settings
from mixinfer.models.published import PublishedModel
from mixinfer.priors import Gamma
from mixinfer.results.findings import Finding
from mixinfer.support.validation import Array, as_column, listed, one_of, within

TYPES = ("histosys", "normsys", "normfactor", "lumi", "staterror", "shapesys", "shapefactor")
PLACEHOLDER = 1e-3  # of its own uncertainty; a smaller yield stands for 0
_ONE_ENTRY = np.zeros(1)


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


def _modifiers(sample: Mapping[str, Any]) -> dict[str, list[tuple[str, Any]]]:
    """The names and data of a sample's modifiers, by type."""
    by_type: dict[str, list[tuple[str, Any]]] = {kind: [] for kind in TYPES}
    for each in sample["modifiers"]:
        kind = each["type"] if each["type"] in TYPES else one_of(each["type"], TYPES, "modifier type")
        by_type[kind].append((each["name"], each.get("data")))
    return by_type


def _per_bin(values: Any, bins: int, what: str) -> Array:
    column = as_column(values, what, per="bin")
    if len(column) != bins or not bins:
        raise ValueError(f"{what} has {len(column)} values, but the channel has {bins} bins.")
    return column


def _sides(shapes: Sequence[tuple[str, Any]], bins: int) -> Array:
    """Shape (2, bins, shapes). Large workspaces have thousands, so they are named one by one only after a fault."""
    with suppress(ValueError, TypeError):
        sides = np.array([(data["lo_data"], data["hi_data"]) for _, data in shapes], dtype=float)
        if sides.shape[1:] == (2, bins) and np.isfinite(sides).all():
            return sides.transpose(1, 2, 0)
    pairs = [
        [_per_bin(data[side], bins, f"Histosys {name!r}") for side in ("lo_data", "hi_data")] for name, data in shapes
    ]
    return np.transpose(pairs, (1, 2, 0))


def _on_all_bins(modifier: NormSys | Scale) -> bool:
    return isinstance(modifier, NormSys) or not modifier.rows[0].endswith("]")


def _relative(sds: Array, yields: Array) -> Array:
    return np.divide(np.abs(sds), yields, out=np.zeros(len(yields)), where=~_is_empty(yields, sds))


def _is_empty(yields: Array, sds: Array) -> Array:
    """Tools write 10⁻⁶ or so for an empty bin. A factor on that would have a prior of almost infinite width."""
    return np.abs(yields) <= PLACEHOLDER * np.abs(sds)


class _Builder:
    """Collects parameters while it turns samples into components."""

    def __init__(self, channels: Sequence[Any], settings: Mapping[str, Any], interest: str) -> None:
        self.settings, self.interest = settings, interest
        self.parameters: list[Parameter] = []
        self.inits: dict[str, float] = {}
        self.fixed: dict[str, float] = {}
        self.kinds: dict[str, str] = {}
        self.rows: dict[str, tuple[str, ...]] = {}
        self.repeated: dict[str, None] = {}
        # A staterror has one factor for each bin of each channel it appears in, shared by the samples there.
        self.staterrors: dict[str, dict[str, Array]] = {}
        self.longest: dict[str, int] = {}  # of the channels that share a shapefactor
        for channel in sorted(channels, key=lambda each: each["name"]):
            for place, sample in _samples(channel):
                with within(place):
                    nominal = _per_bin(sample["data"], np.size(channel["samples"][0]["data"]), "Its data")
                    for each in sample["modifiers"]:
                        if each["type"] == "shapefactor":
                            self.longest[each["name"]] = max(self.longest.get(each["name"], 0), len(nominal))
                        elif each["type"] == "staterror":
                            sds = _per_bin(each.get("data"), len(nominal), f"Staterror {each['name']!r}")
                            sums = self.staterrors.setdefault(each["name"], {})
                            sums[channel["name"]] = sums.get(channel["name"], 0) + np.array([nominal, sds**2])

    def _declare(self, name: str, kind: str, relative_sds: Array = _ONE_ENTRY) -> tuple[str, ...]:
        """The rows of a parameter, which has one entry for each of `relative_sds`."""
        if self.kinds.setdefault(name, kind) != kind:
            raise ValueError(f"The modifiers named {name!r} differ in type.")
        if name in self.rows:
            return self.rows[name]
        label, size = f"{name}_nuisance" if name in RESERVED else name, len(relative_sds)
        with within(f"Parameter {name!r}"):
            settings = Settings(self.settings.get(name, {}), kind, size)
            parameters = settings.parameters(label, relative_sds)
        rows = self.rows[name] = tuple(f"{label}[{i}]" if kind in PER_BIN else label for i in range(size))
        free = {row for each in parameters for row in each.rows}
        self.inits |= {row: settings.init(index) for index, row in enumerate(rows)}
        self.fixed |= {row: self.inits[row] for row in rows if row not in free}
        self.parameters += parameters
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
            return Scale(self._declare(name, kind, _relative(_per_bin(data, bins, f"Shapesys {name!r}"), nominal)))
        return Scale(self._declare(name, kind, np.zeros(self.longest.get(name, 1)))[:bins])

    def _unseen(self, kind: str, name: str, sds: Any, sample: Component, channel: str) -> Iterator[Component]:
        """No factor can give an uncertainty to a yield of 0. It is a count of 0 events whose weight is that sd."""
        sds = np.abs(as_column(sds, name))
        yields, variances = self.staterrors[name][channel] if kind == "staterror" else (sample.nominal, sds**2)
        empty = _is_empty(yields, np.sqrt(variances))
        if (empty := empty & (sds > 0)).any() and not self.settings.get(name, {}).get("fixed"):
            bins, label = np.flatnonzero(empty), f"{name}_unseen_{channel}_{sample.name}"
            self.parameters.append(unseen := Parameter(label, Gamma(1.0, 1.0), tuple(map(str, bins))))
            self.inits |= dict.fromkeys(unseen.rows, 0.0)
            rows = dict(zip(bins.tolist(), unseen.rows, strict=True))
            whole = [each for each in sample.modifiers if isinstance(each, NormSys | Scale) and _on_all_bins(each)]
            scale = Scale(tuple(rows.get(index, ONE) for index in range(len(sds))))
            yield replace(sample, nominal=sds * empty, modifiers=(*whole, scale))

    def _components(self, sample: Mapping[str, Any], channel: str) -> Iterator[Component]:
        nominal, by_type = as_column(sample["data"], "Its data"), _modifiers(sample)
        for kind, group in by_type.items():
            for name in (name for name, uses in Counter(name for name, _ in group).items() if uses > 1):
                if kind in PER_BIN or name == self.interest:
                    raise ValueError(f"It has the {kind} {name!r} twice. Remove one.")
                self.repeated[name] = None
        modifiers: list[Modifier] = []
        if shapes := by_type.pop("histosys"):
            rows = tuple(self._declare(name, "alpha")[0] for name, _ in shapes)
            modifiers.append(Shift(rows, *(_sides(shapes, len(nominal)) - nominal[:, None])))
        if rates := by_type.pop("normsys"):
            rows = tuple(self._declare(name, "alpha")[0] for name, _ in rates)
            sides = np.array([(data["lo"], data["hi"]) for _, data in rates], dtype=float)
            for name, data in compress(rates, ~(np.isfinite(sides) & (sides > 0)).all(axis=1)):
                raise ValueError(f"Normsys {name!r} needs lo and hi above 0, not {data['lo']} and {data['hi']}.")
            if (moving := (sides != 1).any(axis=1)).any():
                modifiers.append(NormSys(tuple(compress(rows, moving)), *sides[moving].T))
        modifiers += [
            self._factor(kind, name, data, nominal, channel)
            for kind, group in by_type.items()
            for name, data in group
            if (kind, name) != ("normfactor", self.interest)
        ]
        yield (
            component := Component(
                sample["name"], nominal, tuple(modifiers), self.interest in dict(by_type["normfactor"])
            )
        )
        for kind in ("staterror", "shapesys"):
            for name, sds in by_type[kind]:
                yield from self._unseen(kind, name, sds, component, channel)

    def channel(self, channel: Mapping[str, Any]) -> Channel:
        components: list[Component] = []
        for place, sample in _samples(channel):
            with within(place):
                components += self._components(sample, channel["name"])
        if not components:
            raise ValueError(f"Channel {channel['name']!r} has no samples.")
        return Channel(channel["name"], tuple(map(str, range(len(components[0].nominal)))), tuple(components))


class WorkspaceModel(PublishedModel):
    """A HistFactory model, from :func:`read_workspace`. Its parameter of interest, `poi`, is called mu."""

    def __init__(self, channels: Sequence[Any], config: Mapping[str, Any], poi: str | None = None) -> None:
        self.poi = poi or config["poi"]
        if not by_name(channels, "channels"):
            raise ValueError("The workspace has no channels.")
        settings = by_name(config.get("parameters", []), "parameters of the measurement")
        builder = _Builder(channels, settings, self.poi)
        built = tuple(builder.channel(channel) for channel in channels)
        core = Likelihood(built, tuple(builder.parameters), "mu", fixed=builder.fixed)
        stated_fixed = [
            row for name, rows in builder.rows.items() if settings.get(name, {}).get("fixed") for row in rows
        ]
        super().__init__(core, builder.inits, builder.rows, self.poi, stated_fixed)
        if builder.repeated:
            message = f"A sample has the same modifier twice: {listed(builder.repeated, 5)}. Both apply, as in ROOT."
            self.findings = (Finding("workspace", f"{message} pyhf would keep only the last."),)
        if not any(each.signal for channel in built for each in channel.components):
            factors = sorted(name for name, kind in builder.kinds.items() if kind == "normfactor")
            if poi and factors:
                one_of(poi, factors, "normfactor")
            self.refusal = (
                f"The parameter of interest is {self.poi!r}, but no sample has a normfactor of that name. "
                "Apply a signal patch with patch= and patchset= (--patch, --patchset)"
                + (f", or choose one of {factors} with poi= (--poi)." if factors else ".")
            )
            self.notes = (self.refusal,)
        elif self.poi in builder.kinds:
            raise ValueError(f"The modifiers named {self.poi!r} differ in type.")
        else:
            with within(f"Parameter {self.poi!r}"):
                self._set_interest(Settings(settings.get(self.poi, {}), "normfactor", 1))

    def _set_interest(self, settings: Settings) -> None:
        """Only a negative lower bound is kept. Others would cut the curve short, and move the limits."""
        self.notes, self.inits["mu"] = (f"mu is the workspace's {self.poi}.",) * (self.poi != "mu"), settings.init(0)
        signal, background = self._at_inits
        emptying = (-background[signal > 0] / signal[signal > 0]).max(initial=-math.inf)
        stated = settings.entry("bounds", 0, (0.0, math.inf))[0]
        if (lower := float(max(stated, emptying))) < 0:
            reason = "as the workspace states" if lower == stated else "where a bin's nominal rate reaches 0"
            self.core = self.core.changed(bounds=(lower, math.inf))
            self.notes += (f"The curve starts at mu = {lower:.4g}, {reason}. The flat prior starts at 0.",)
