"""A HistFactory workspace as a model."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mixinfer.checks import Array, as_column, as_counts, one_of
from mixinfer.models.base import Model
from mixinfer.models.variations import STANDARD
from mixinfer.priors import Gamma, Normal, Prior, TruncatedNormal, Uniform
from mixinfer.rates import Channel, Component, Parameter, RateModel
from mixinfer.rates.modifiers import ONE, Modifier, NormSys, Scale, Shift

TYPES = ("histosys", "normsys", "normfactor", "lumi", "staterror", "shapesys", "shapefactor")
FREE_BOUNDS = (0.0, 10.0)  # pyhf's, for a factor with no constraint
FAR = 8.0  # standard deviations, beyond which a factor's normal prior need not be cut at 0


def _entry(settings: Mapping[str, Any], key: str, index: int, default: Any) -> Any:
    values = settings.get(key)
    return default if values is None else values[index if len(values) > 1 else 0]


def _normal(mean: float, sd: float, bounds: Sequence[float]) -> Prior:
    lower, upper = bounds
    return (
        Normal(mean, sd)
        if math.isinf(lower) and math.isinf(upper)
        else TruncatedNormal(mean, sd, lower=lower, upper=upper)
    )


class _Builder:
    """Collects parameters while it turns samples into components."""

    def __init__(self, channels: Sequence[Any], settings: Mapping[str, Any], interest: str) -> None:
        self.settings, self.interest = settings, interest
        self.parameters: dict[str, Parameter] = {}
        self.fixed: dict[str, float] = {}
        self.kinds: dict[str, str] = {}
        self.rows: dict[str, tuple[str, ...]] = {}
        # A staterror has one factor for each bin of each channel it appears in, shared by the samples there.
        self.staterrors: dict[str, dict[str, Array]] = {}
        for channel in sorted(channels, key=lambda each: each["name"]):
            for sample in channel["samples"]:
                for modifier in (each for each in sample["modifiers"] if each["type"] == "staterror"):
                    sums = self.staterrors.setdefault(modifier["name"], {})
                    terms = np.array([sample["data"], np.square(self._per_bin(modifier["data"], sample))])
                    sums[channel["name"]] = sums.get(channel["name"], 0) + terms

    @staticmethod
    def _per_bin(values: Any, sample: Mapping[str, Any]) -> Array:
        column = as_column(values, f"A modifier of sample {sample['name']!r}")
        if len(column) != len(sample["data"]):
            raise ValueError(
                f"Sample {sample['name']!r} has {len(sample['data'])} bins, but a modifier with {len(column)}."
            )
        return column

    def _declare(self, name: str, kind: str, priors: Sequence[Prior | None], vector: bool) -> tuple[str, ...]:
        """The rows of a parameter. A prior of None marks an entry that has no effect."""
        if self.kinds.setdefault(name, kind) != kind or len(self.rows.get(name, priors)) != len(priors):
            raise ValueError(f"The modifiers named {name!r} differ in type or in their number of bins.")
        if name in self.rows:
            return self.rows[name]
        settings = self.settings.get(name, {})
        rows = [f"{name}[{index}]" if vector else name for index in range(len(priors))]
        rows = [ONE if prior is None else row for row, prior in zip(rows, priors, strict=True)]
        used = {index: prior for index, prior in enumerate(priors) if prior is not None}
        families = {type(prior) for prior in used.values()}
        # Simulation statistics belong to one analysis, whatever they are called.
        shared = kind not in ("staterror", "shapesys")
        if settings.get("fixed"):
            self.fixed |= {
                rows[index]: float(_entry(settings, "inits", index, kind != "alpha")) for index in used
            }
        elif vector and families in ({Normal}, {Gamma}):
            columns = np.array([[prior.mean, prior.sd] for prior in used.values()]).T[:, :, None]
            self.parameters[name] = Parameter(name, families.pop()(*columns), tuple(map(str, used)), shared)
        else:
            self.parameters |= {
                rows[index]: Parameter(rows[index], prior, shared=shared) for index, prior in used.items()
            }
        self.rows[name] = tuple(rows)
        return self.rows[name]

    def _alpha(self, name: str) -> str:
        settings = self.settings.get(name, {})
        prior = _normal(
            _entry(settings, "auxdata", 0, 0.0), 1.0, _entry(settings, "bounds", 0, (-math.inf, math.inf))
        )
        return self._declare(name, "alpha", [STANDARD if prior == STANDARD else prior], False)[0]

    def _factor(self, modifier: Mapping[str, Any], sample: Mapping[str, Any], channel: str) -> Scale:
        name, kind, bins = modifier["name"], modifier["type"], len(sample["data"])
        settings = self.settings.get(name, {})

        def constrained(index: int, sd: float) -> Prior | None:
            mean, sd = _entry(settings, "auxdata", index, 1.0), _entry(settings, "sigmas", index, sd)
            default = (-math.inf if mean > FAR * sd else 0.0, math.inf)
            return _normal(mean, sd, _entry(settings, "bounds", index, default)) if sd > 0 else None

        if kind in ("normfactor", "shapefactor"):
            count = bins if kind == "shapefactor" else 1
            flat = [Uniform(*_entry(settings, "bounds", index, FREE_BOUNDS)) for index in range(count)]
            return Scale(self._declare(name, kind, flat, kind == "shapefactor"))
        if kind == "lumi":
            if "sigmas" not in settings:
                raise ValueError(f"The measurement gives no sigmas for the lumi parameter {name!r}.")
            return Scale(self._declare(name, kind, [constrained(0, 0.0)], False))
        if kind == "staterror":
            parts = self.staterrors[name]
            totals, variances = np.hstack(list(parts.values()))
            sds = np.divide(np.sqrt(variances), totals, out=np.zeros(len(totals)), where=totals > 0)
            rows = self._declare(name, kind, [constrained(index, sd) for index, sd in enumerate(sds)], True)
            first = sum(sums.shape[1] for other, sums in parts.items() if other < channel)
            return Scale(rows[first : first + bins])
        if name in self.rows:
            raise ValueError(
                f"The shapesys {name!r} appears in two samples, which HistFactory does not allow."
            )
        gammas: list[Prior | None] = []
        for index, (value, sd) in enumerate(
            zip(sample["data"], self._per_bin(modifier["data"], sample), strict=True)
        ):
            events = (value / sd) ** 2 if value > 0 and sd > 0 else 0
            shape, rate = (
                _entry(settings, "auxdata", index, events) + 1,
                _entry(settings, "factors", index, events),
            )
            gammas.append(Gamma(shape / rate, math.sqrt(shape) / rate) if events else None)
        return Scale(self._declare(name, kind, gammas, True))

    def component(self, sample: Mapping[str, Any], channel: str) -> Component:
        nominal = as_column(sample["data"], f"The data of sample {sample['name']!r}")
        by_type: dict[str, list[Any]] = {kind: [] for kind in TYPES}
        for modifier in sample["modifiers"]:
            by_type[one_of(modifier["type"], TYPES, "modifier type")].append(modifier)
        modifiers: list[Modifier] = []
        if shapes := by_type.pop("histosys"):
            sides = (
                np.array([self._per_bin(each["data"][side], sample) - nominal for each in shapes]).T
                for side in ("lo_data", "hi_data")
            )
            modifiers.append(Shift(tuple(self._alpha(each["name"]) for each in shapes), *sides))
        if norms := by_type.pop("normsys"):
            factors = np.array([[each["data"][side] for each in norms] for side in ("lo", "hi")], dtype=float)
            if not (factors > 0).all():
                raise ValueError(
                    f"Each normsys of sample {sample['name']!r} needs lo and hi above 0, not {factors.min():g}."
                )
            rows, moving = np.array([self._alpha(each["name"]) for each in norms]), (factors != 1).any(axis=0)
            if moving.any():
                modifiers.append(NormSys(tuple(rows[moving].tolist()), *factors[:, moving]))
        scales = [each for group in by_type.values() for each in group]
        others = [each for each in scales if (each["name"], each["type"]) != (self.interest, "normfactor")]
        modifiers += [self._factor(each, sample, channel) for each in others]
        return Component(sample["name"], nominal, tuple(modifiers), signal=len(others) < len(scales))


class WorkspaceModel(Model):
    """A HistFactory model, from :func:`read_workspace`. Its parameter of interest is called mu."""

    default_parameter = "mu"

    def __init__(self, channels: Sequence[Any], config: Mapping[str, Any], poi: str | None = None) -> None:
        self.poi = poi or config["poi"]
        samples = [sample for channel in channels for sample in channel["samples"]]
        factors = sorted(
            {
                each["name"]
                for sample in samples
                for each in sample["modifiers"]
                if each["type"] == "normfactor"
            }
        )
        self._missing_poi = None
        if self.poi not in factors:
            if poi:
                one_of(poi, factors, "normfactor")
            self._missing_poi = (
                f"The workspace names {self.poi!r} as its parameter of interest, but no sample has a normfactor of "
                f"that name. Apply a signal patch, or choose one of {factors} with poi= (--poi)."
            )
        settings = {each["name"]: each for each in config.get("parameters", [])}
        builder, built = _Builder(channels, settings, self.poi), []
        for channel in channels:
            components = tuple(builder.component(sample, channel["name"]) for sample in channel["samples"])
            if len({len(each.nominal) for each in components}) != 1:
                raise ValueError(
                    f"The samples of channel {channel['name']!r} differ in their number of bins."
                )
            built.append(
                Channel(channel["name"], tuple(map(str, range(len(components[0].nominal)))), components)
            )
        # The stated bounds of mu are left out: they would cut the likelihood short, and so move the limits.
        self.core = RateModel(tuple(built), tuple(builder.parameters.values()), "mu", fixed=builder.fixed)
        self.notes = (f"mu is the workspace's {self.poi}.",)

    def _build(self, parameter: str, events: float | None, channel: str) -> RateModel:
        if self._missing_poi:
            raise ValueError(self._missing_poi)
        if parameter != "mu":
            raise ValueError("A workspace's curve is in its signal strength, mu.")
        return self.core

    def expected_counts(self, values: Mapping[str, Any] | None = None) -> dict[str, Array]:
        """Each channel's expected counts, at parameter values named as in the workspace; the rest are nominal."""
        given, core = {self.poi: 1.0} | dict(values or {}), self.core
        signal, entries = (
            np.ravel(given.pop(self.poi))[0],
            dict(zip(core.rows, core.vector()[:, 0], strict=True)) | dict(core.fixed),
        )
        known = {row.partition("[")[0] for row in entries} | set(entries)
        for name, value in given.items():
            one_of(name, known, "parameter")
            entries |= {name: np.ravel(value)[0]} | {
                f"{name}[{index}]": each for index, each in enumerate(np.ravel(value))
            }
        rates = replace(core, parameters=(), fixed=entries).rates(np, signal, np.empty((0, 1)))[:, 0]
        ends = np.cumsum([len(channel.bins) for channel in core.channels])
        return {
            channel.name: part
            for channel, part in zip(core.channels, np.split(rates, ends[:-1]), strict=True)
        }

    def counts(self, observed: Any) -> Array:
        if isinstance(observed, Mapping):
            for channel in self.core.channels:
                if np.size(observed.get(channel.name, ())) != len(channel.bins):
                    raise ValueError(f"Channel {channel.name!r} needs {len(channel.bins)} observed counts.")
            observed = np.concatenate([np.ravel(observed[channel.name]) for channel in self.core.channels])
        counts = as_counts(observed, "Each observed count", whole=False).ravel()
        if len(counts) != len(self.core.bins):
            raise ValueError(
                f"The workspace has {len(self.core.bins)} bins, but {len(counts)} counts were observed."
            )
        return counts

    def totals(self) -> dict[str, float]:
        signal, background = self.core.parts(np, self.core.vector())
        return {"signal": float(signal.sum()), "background": float(background.sum())}

    def scales(self, parameter: str, events: float | None) -> dict[str, float]:
        return {"mu": 1.0, "s": self.totals()["signal"]}

    def _fixed(self, parameter: str) -> dict[str, str]:
        return {row: f"{value:g}" for row, value in self.core.fixed.items()}

    def __repr__(self) -> str:
        return self._describe(self.core)
