"""One channel of signal and backgrounds: how b, the efficiency and the parameter of interest enter."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from mixinfer.likelihood import Channel, Component, Likelihood, Parameter
from mixinfer.likelihood.modifiers import Modifier, Normalize, Scale
from mixinfer.likelihood.parameters import merge_parameters
from mixinfer.models.base import Model, View
from mixinfer.priors import Free, Jeffreys, Prior, PriorLike, Relative, as_prior
from mixinfer.results.findings import Finding
from mixinfer.samples import BACKGROUND, SIGNAL, Sample, as_sample, required_total
from mixinfer.samples.sample import in_common_columns
from mixinfer.samples.signals import require_signal_names, signal_parts, with_signals_summed
from mixinfer.support.validation import Array, one_of
from mixinfer.templates.binning import ONE_BIN, Binning


@dataclass(frozen=True)
class Source:
    """A component's yields, before b or the signal's size enter.

    `statistics` stands for the finite simulation. `variations` come after any normalization, so they move
    the total too.
    """

    nominal: Array
    statistics: tuple[Modifier, ...] = ()
    variations: tuple[Modifier, ...] = ()
    parameters: tuple[Parameter, ...] = ()
    normalized: bool = True

    def component(
        self, name: str, total: float | None, factors: tuple[Modifier, ...], signal: bool = False
    ) -> Component:
        """The component with its yields scaled to `total`, or as they are for None."""
        summed = self.nominal.sum()
        nominal = self.nominal * (total / summed) if total is not None and summed else self.nominal
        normalize = (Normalize(total),) if total and self.statistics and self.normalized else ()
        statistics = self.statistics if nominal.any() else ()
        return Component(name, nominal, (*statistics, *normalize, *self.variations, *factors), signal)


def named_backgrounds(background: Any) -> dict[str, Any]:
    backgrounds = dict(background) if isinstance(background, Mapping) else {BACKGROUND: background}
    if not backgrounds or SIGNAL in backgrounds:
        raise ValueError(f"The model needs at least one background, and none may be called {SIGNAL!r}.")
    return backgrounds


def by_role(signal: Any, background: Any) -> dict[str, Any]:
    """Each signal, if there is any, and each background, by name."""
    backgrounds = named_backgrounds(background)
    if isinstance(signal, Mapping):
        require_signal_names(signal, backgrounds)
        return {**signal, **backgrounds}
    return ({} if signal is None else {SIGNAL: signal}) | backgrounds


def signal_names(signal: Any) -> list[str]:
    """Those of several signals."""
    return list(signal) if isinstance(signal, Mapping) else []


def named_samples(signal: Any, background: Any) -> dict[str, Sample]:
    samples = in_common_columns({name: as_sample(each) for name, each in by_role(signal, background).items()})
    return with_signals_summed(samples, signal_names(signal))


def _efficiency(given: PriorLike) -> Prior | float:
    efficiency = as_prior(given.factor if isinstance(given, Relative) else given, "The efficiency")
    if isinstance(efficiency, Prior) and not efficiency.proper:
        raise ValueError("The efficiency needs a proper prior: the data only see its product with the signal.")
    return efficiency


class Mixture(Model):
    """λ = s · ε · p + b · q in one channel.

    `expected` holds the expected events of the signal and of each background, or None for a mere shape.
    """

    binning: Binning = ONE_BIN
    samples: Mapping[str, Sample] = MappingProxyType({})
    checked_bins: int | None = None  # the most groups of bins that a check may compare

    def __init__(self, expected: Mapping[str, float | None], b: Any, efficiency: PriorLike) -> None:
        self._expected = dict(expected)
        self._backgrounds = [name for name in expected if name != SIGNAL]
        self._pure = b is None and efficiency is None
        self.default_parameter = "f" if self._pure and SIGNAL in expected else "s"
        self.efficiency = _efficiency(1.0 if efficiency is None else efficiency)
        if isinstance(b, Mapping):
            for name in b:
                one_of(name, self._backgrounds, "background")
            if missing := [name for name in self._backgrounds if name not in b]:
                raise ValueError(f"b has no prior for {missing[0]!r}; mi.Relative(0) takes its yield as it is.")
            groups = [(f"b_{name}", [name], prior) for name, prior in b.items()]
        else:
            groups = [("b", self._backgrounds, b)]
        self._b = [self._background_prior(*group) for group in groups]
        self.findings = tuple(self._doubts())

    def _doubts(self) -> Iterator[Finding]:
        """Inputs that are allowed, but more often a slip."""
        if 2 < self._mean_efficiency <= 100:  # an exposure may be any number
            yield Finding(
                "efficiency", f"The efficiency is {self._mean_efficiency:.4g}. If it is meant as a share, 80% is 0.8."
            )
        for label, members, prior, relative in self._b:
            total = sum(self._expected[name] or 0.0 for name in members)
            mean, sd = (prior.mean, prior.sd) if isinstance(prior, Prior) else (prior, 0.0)
            if total and not relative and not (mean - 3 * sd) / 2 < total < 2 * (mean + 3 * sd):
                yield Finding(
                    "background",
                    f"{label} is {mean:.4g}, though the simulation predicts {total:.5g}. It is the expected number "
                    "of background events before any threshold; for 5% on the prediction, use Relative(0.05) (--b 5%).",
                )

    def _background_prior(
        self, label: str, members: list[str], given: Any
    ) -> tuple[str, list[str], Prior | float, bool]:
        """The parameter's name, the backgrounds it scales, its prior, and whether it is a factor on their yields."""
        if len(members) > 1:
            for name in members:
                required_total(self._expected[name], name, "Adding up several backgrounds")
        if isinstance(given, Relative | Free):
            required_total(self._expected[members[0]], members[0], type(given).__name__)
            return f"{label}_factor", members, given.factor, True
        if given is None:
            given = Jeffreys(typical=sum(self._expected[name] or 1.0 for name in members))
        return label, members, as_prior(given, label), False

    def _restated(self, name: str, given: PriorLike) -> Model | None:
        other = copy.copy(self)
        if name == "efficiency":
            other.efficiency = _efficiency(given)
        elif name in (labels := [label.removesuffix("_factor") for label, *_ in self._b]):
            other._b, index = list(self._b), labels.index(name)
            other._b[index] = self._background_prior(name, self._b[index][1], given)
        else:
            return None
        other._pure, other.default_parameter = False, "s" if self._pure else self.default_parameter
        other.changed_priors, outdated = self._changes_but(name), set(self._doubts())
        other.findings = (*other._doubts(), *(each for each in self.findings if each not in outdated))
        return other

    @abstractmethod
    def _sources(self, prefix: str) -> Mapping[str, Source]:
        """The source of each component."""

    @property
    def thresholds(self) -> Any:
        """The inner edges of the bins in use, in the score; for histograms, bin numbers."""
        return self.binning.thresholds

    @property
    def no_events(self) -> Any:
        """Observed data that hold no event."""
        return np.zeros(0 if self.samples else len(self.binning.labels))

    @property
    def views(self) -> list[View]:
        return [(self.binning, self.samples)]

    def totals(self) -> dict[str, float]:
        return {name: total for name, total in self._expected.items() if total is not None}

    @property
    def _mean_efficiency(self) -> float:
        return self.efficiency.mean if isinstance(self.efficiency, Prior) else self.efficiency

    @property
    def has_signal(self) -> bool:
        return SIGNAL in self._expected and self._mean_efficiency > 0

    def scales(self, parameter: str, events: float | None) -> dict[str, float]:
        if parameter == "f" and self._pure:
            return {"f": 1.0}
        scales = {"s": 1.0} | ({"f": 1 / events} if events else {})
        total = self._expected.get(SIGNAL)
        return scales | ({"mu": self._mean_efficiency / total} if total and self._mean_efficiency else {})

    def _fixed(self, parameter: str) -> dict[str, str]:
        if parameter == "f" and self._pure:
            return {"N": "as observed"}
        known = {label: prior for label, _, prior, _ in self._b} | {"efficiency": self.efficiency}
        return {name: f"{value:.6g}" for name, value in known.items() if not isinstance(value, Prior)}

    def _build(self, parameter: str, events: float | None, channel: str) -> Likelihood:
        return self._assemble(
            self.binning.labels, self._sources(f"{channel}." if channel else ""), parameter, events, channel
        )

    def _assemble(
        self,
        bins: tuple[str, ...],
        sources: Mapping[str, Source],
        parameter: str,
        events: float | None,
        channel: str,
    ) -> Likelihood:
        conditional = parameter == "f" and self._pure
        if parameter == "f" and (events == 0 or (events is None and not conditional)):
            raise ValueError("The signal fraction f needs at least one observed event; use parameter='s'.")
        parameters = [each for source in sources.values() for each in source.parameters]

        def factor(label: str, prior: Prior | float) -> tuple[float, tuple[Modifier, ...]]:
            if not isinstance(prior, Prior):
                return prior, ()
            name = prior.name or (f"{channel}.{label}" if channel else label)
            parameters.append(Parameter(name, prior, shared=prior.name is not None))
            return 1.0, (Scale((name,)),)

        components = []
        if self.has_signal:
            if parameter == "mu":
                required_total(self._expected[SIGNAL], SIGNAL, "mu")
            unit = 1.0 if conditional else 1 / self.scales(parameter, events).get(parameter, 1.0)
            known, factors = factor("efficiency", self.efficiency)
            sizes = {name: each.summed for name, each in signal_parts(self.samples).items()} or {SIGNAL: 1.0}
            for name, size in sizes.items():
                total = None if conditional and len(sizes) == 1 else unit * known * size / sum(sizes.values())
                components.append(sources[name].component(name, total, factors, True))
        for label, members, prior, relative in self._b:
            known, factors = (1.0, ()) if conditional else factor(label, prior)
            together = sum(self._expected[name] or 1.0 for name in members)
            for name in members:
                share = None if relative or conditional else known * (self._expected[name] or 1.0) / together
                components.append(sources[name].component(name, share, factors))
        only = Channel(channel or "events", bins, tuple(components), self.checked_bins)
        bounds = (0.0, 1.0 if conditional else float("inf"))
        core = Likelihood((only,), merge_parameters(parameters), parameter, conditional, bounds)
        return self._changed(core, f"{channel}." if channel else "")
