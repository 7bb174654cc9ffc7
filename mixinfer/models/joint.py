"""Several channels and control regions, fitted together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mixinfer.likelihood import Likelihood, join
from mixinfer.models.base import Model, View
from mixinfer.models.mixture import SIGNAL, Mixture
from mixinfer.results.record import require_one_s
from mixinfer.samples import Sample
from mixinfer.support.validation import Array, one_of


class JointModel(Model):
    """Channels with no events in common, which share the signal and every parameter that has a name.

    Variations are shared by their names, and priors by their ``name=``. All else is private to its channel.
    The default parameter is mu if every signal has an expected yield. In s, each channel expects s times its
    own efficiency, so channels whose yields predict different values of s are refused.

    Parameters
    ----------
    channels
        Models by name, or a list. The observed data come in the same form.

    Examples
    --------
    >>> import mixinfer as mi
    >>> b = mi.Gamma(100, 20, name="b")
    >>> joint = mi.JointModel({"north": mi.CountingModel(b), "south": mi.CountingModel(b)})
    >>> list(joint.marginal_likelihood({"north": 100, "south": 100}).nuisances)
    ['b']
    """

    def __init__(self, channels: Mapping[str, Mixture] | Sequence[Mixture]) -> None:
        named = (
            channels if isinstance(channels, Mapping) else {f"channel{i}": each for i, each in enumerate(channels, 1)}
        )
        self.channels = dict(named)
        if not self.channels or not all(isinstance(each, Mixture) for each in self.channels.values()):
            raise TypeError("A JointModel takes one or more counting, binned, unbinned or histogram models.")
        signals = [each for each in self.channels.values() if each.has_signal]
        self.default_parameter = "mu" if all(SIGNAL in each.totals() for each in signals) else "s"
        self.notes = tuple(f"{name}: {note}" for name, each in self.channels.items() for note in each.notes)
        self.findings = tuple(
            replace(finding, message=f"{name}: {finding.message}")
            for name, each in self.channels.items()
            for finding in each.findings
        )

    @property
    def views(self) -> list[View]:
        return [view for each in self.channels.values() for view in each.views]

    def with_fixed_bins(self, events: Sequence[Mapping[str, Sample]]) -> Model:
        if len(events) != len(self.channels):
            raise ValueError(f"A model has {len(self.channels)} channels, but the source has {len(events)}.")
        parts: list[Any] = [
            each.with_fixed_bins([own]) for each, own in zip(self.channels.values(), events, strict=True)
        ]
        return JointModel(dict(zip(self.channels, parts, strict=True)))

    def _parameter(self, parameter: str | None) -> str:
        if parameter == "f":
            raise ValueError("Each channel has its own signal fraction f; a joint model is in s or mu.")
        if (parameter := super()._parameter(parameter)) == "s":
            predicted = [1 / scale for scale in self._mu_per_event() if scale]
            require_one_s(predicted, "channel", 'Give every signal weights or a total, and use parameter="mu".')
        return parameter

    def _mu_per_event(self) -> set[float | None]:
        return {model.scales("s", None).get("mu") for model in self.channels.values() if model.has_signal}

    def _build(self, parameter: str, events: float | None, channel: str) -> Likelihood:
        return join([model._build(parameter, None, name) for name, model in self.channels.items()])

    def _by_channel(self, observed: Any) -> list[Any]:
        if isinstance(observed, Mapping):
            for name in observed:
                one_of(name, self.channels, "channel")
            observed = [observed[name] for name in self.channels if name in observed]
        if not hasattr(observed, "__len__") or len(observed) != len(self.channels):
            raise ValueError(f"The observed data must hold one entry for each of the channels {list(self.channels)}.")
        return list(observed)

    def prepare(self, observed: Any, parameter: str | None = None, channel: str = "") -> tuple[Likelihood, Array]:
        pairs = zip(self.channels.items(), self._by_channel(observed), strict=True)
        cores, counts = zip(
            *(model.prepare(data, self._parameter(parameter), name) for (name, model), data in pairs),
            strict=True,
        )
        return join(cores), np.concatenate(counts)

    def _padded(self, observed: Any, names: Sequence[str]) -> Any:
        if not isinstance(observed, Mapping):
            return observed
        left_out = {name: each for name, each in self.channels.items() if name not in (*observed, *names)}
        return {name: each.no_events for name, each in left_out.items()} | dict(observed)

    def counts(self, observed: Any) -> Array:
        return self.prepare(observed)[1]

    def fingerprints(self, observed: Any) -> tuple[str, ...]:
        pairs = zip(self.channels.values(), self._by_channel(observed), strict=True)
        return tuple(each for model, data in pairs for each in model.fingerprints(data))

    def totals(self) -> dict[str, float]:
        return {f"{name}.{key}": total for name, each in self.channels.items() for key, total in each.totals().items()}

    def scales(self, parameter: str, events: float | None) -> dict[str, float]:
        each = self._mu_per_event()
        common = each.pop() if len(each) == 1 else None
        return {"s": 1.0, "mu": common} if common else {parameter: 1.0}

    def _fixed(self, parameter: str) -> dict[str, str]:
        return {
            f"{name}.{key}": value
            for name, each in self.channels.items()
            for key, value in each._fixed(parameter).items()
        }
