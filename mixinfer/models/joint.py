"""Several channels, control regions and published models, fitted together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from mixinfer.likelihood import Likelihood, join
from mixinfer.models.base import Model, View
from mixinfer.models.mixture import SIGNAL
from mixinfer.models.sharing import Names, Shared, common_names, with_common_names
from mixinfer.priors import PriorLike
from mixinfer.results.findings import Finding
from mixinfer.results.record import MEANINGS, require_one_s
from mixinfer.samples import Sample
from mixinfer.support.validation import Array, by_label, listed, one_of


class JointModel(Model):
    """Models with no events in common, which share the signal and some of their parameters.

    In your own models, variations are shared by their names, and priors by their ``name=``. All else is private to
    its model unless `shared` names it, and has the model's name in front, as in ``published.lumi``.
    The default parameter is mu if every signal has an expected yield. In s, each channel expects s times its
    own efficiency, so channels whose yields predict different values of s are refused.

    Parameters
    ----------
    channels
        Models of any kind by name, or a list. The observed data come in the same form.
    shared
        Names or patterns of parameters that are the same in each model that has them. A dictionary, alone or in
        the list, says that one name means another: ``{"lumi_13TeV": "lumi"}``. Their priors must agree.

    Examples
    --------
    >>> import mixinfer as mi
    >>> b = mi.Gamma(100, 20, name="b")
    >>> joint = mi.JointModel({"north": mi.CountingModel(b), "south": mi.CountingModel(b)})
    >>> list(joint.marginal_likelihood({"north": 100, "south": 100}).nuisances)
    ['b']
    """

    def __init__(self, channels: Mapping[str, Model] | Sequence[Model], *, shared: Shared = ()) -> None:
        channels = channels if isinstance(channels, Mapping) else list(channels)
        named = channels.items() if isinstance(channels, Mapping) else enumerate(channels, 1)
        prefix = "" if isinstance(channels, Mapping) else "channel"
        self.channels: dict[str, Any] = {f"{prefix}{name}": each for name, each in named}
        if len(self.channels) < len(channels):
            raise ValueError(f"Two of the models' names read the same: {listed(channels)}. Rename one.")
        if not self.channels or not all(isinstance(each, Model) for each in self.channels.values()):
            raise TypeError("A JointModel takes one or more models. Of what a reader returns, the model comes first.")
        self.shared, self._signals = shared, [each for each in self.channels.values() if each.has_signal]
        self.default_parameter = "mu" if all(map(_predicts_signal, self._signals)) else "s"
        self.notes = tuple(
            f"{name}: {note}"
            for name, each in self.channels.items()
            for note in each.notes
            if note != getattr(each, "refusal", None)
        )
        self.findings = tuple(
            replace(finding, message=f"{name}: {finding.message}")
            for name, each in self.channels.items()
            for finding in each.findings
        )
        self._common: Names = {name: {} for name in self.channels}
        if shared:
            cores = {name: each._outline(self._parameter(None), name) for name, each in self.channels.items()}
            signals = {*MEANINGS, *(getattr(each, "poi", "mu") for each in self.channels.values())}
            self._common, alone = common_names(cores, shared, signals)
            self._joined(cores, "")
            if alone:
                message = f"Only one of the models has {listed(alone, 5)}, so there is nothing to share it with."
                self.findings += (
                    Finding("shared", f"{message} If another has it by another name, map one to the other."),
                )

    @property
    def has_signal(self) -> bool:
        return bool(self._signals)

    @property
    def views(self) -> list[View]:
        return [view for each in self.channels.values() for view in each.views]

    def with_fixed_bins(self, events: Sequence[Mapping[str, Sample]]) -> Model:
        if len(events) != len(self.views):
            raise ValueError(f"A model has {len(self.views)} channels, but the source has {len(events)}.")
        rest = iter(events)
        parts = {
            name: each.with_fixed_bins(list(islice(rest, len(each.views)))) for name, each in self.channels.items()
        }
        return self._with(parts, self.changed_priors)

    def _with(self, members: Mapping[str, Model], changed_priors: Mapping[str, PriorLike]) -> JointModel:
        other = JointModel({**self.channels, **members}, shared=self.shared)
        other.changed_priors = dict(changed_priors)
        return other

    def _restated(self, name: str, given: PriorLike) -> Model | None:
        for member, model in self.channels.items():
            if name.startswith(f"{member}.") and (other := model._restated(name.removeprefix(f"{member}."), given)):
                return self._with({member: other}, self._changes_but(name))
        return None

    def _parameter(self, parameter: str | None) -> str:
        if parameter == "f":
            raise ValueError("Each channel has its own signal fraction f; a joint model is in s or mu.")
        if (parameter := super()._parameter(parameter)) == "s":
            if any(each.default_parameter == "mu" and hasattr(each, "poi") for each in self.channels.values()):
                raise ValueError(
                    "A joint model with a workspace or card is in mu, so give every signal weights or a total."
                )
            predicted = [1 / scale for scale in self._mu_per_event() if scale]
            require_one_s(predicted, "channel", 'Give every signal weights or a total, and use parameter="mu".')
        return parameter

    def _mu_per_event(self) -> set[float | None]:
        """A published model's signal events are its own, and say nothing of another's."""
        return {None if hasattr(each, "poi") else each.scales("s", None).get("mu") for each in self._signals}

    def _joined(self, cores: Mapping[str, Likelihood], prefix: str) -> Likelihood:
        joint = join(with_common_names(cores, self._common, prefix))
        # A control region sets no bound on the signal.
        lowest = [core.bounds[0] for name, core in cores.items() if self.channels[name].has_signal]
        return self._changed(replace(joint, bounds=(max(lowest, default=0.0), joint.bounds[1])), prefix)

    def _build(self, parameter: str, events: float | None, channel: str) -> Likelihood:
        prefix = f"{channel}." if channel else ""
        return self._joined(
            {name: each._build(parameter, None, prefix + name) for name, each in self.channels.items()}, prefix
        )

    def _outline(self, parameter: str, channel: str = "") -> Likelihood:
        prefix = f"{channel}." if channel else ""
        cores = {name: each._outline(parameter, prefix + name) for name, each in self.channels.items()}
        return self._joined(cores, prefix)

    def _by_channel(self, observed: Any) -> list[Any]:
        if isinstance(observed := _with_text_keys(observed), Mapping):
            for name in observed:
                one_of(name, self.channels, "channel")
            observed = [observed[name] for name in self.channels if name in observed]
        if not hasattr(observed, "__len__") or len(observed) != len(self.channels):
            raise ValueError(f"The observed data must hold one entry for each of the channels {list(self.channels)}.")
        return list(observed)

    def prepare(self, observed: Any, parameter: str | None = None, channel: str = "") -> tuple[Likelihood, Array]:
        prefix, parameter = f"{channel}." if channel else "", self._parameter(parameter)
        pairs = zip(self.channels.items(), self._by_channel(observed), strict=True)
        cores, counts = zip(*(each.prepare(own, parameter, prefix + name) for (name, each), own in pairs), strict=True)
        if len(set(seen := self.fingerprints(observed))) < len(seen):
            raise ValueError(
                "Two channels have the same observed events, which would count twice. Give each its own events, or "
                "put both variables in one model."
            )
        return self._joined(dict(zip(self.channels, cores, strict=True)), prefix), np.concatenate(counts)

    @property
    def no_events(self) -> dict[str, Any]:
        return {name: each.no_events for name, each in self.channels.items()}

    def _padded(self, observed: Any, names: Sequence[str]) -> Any:
        if not isinstance(observed := _with_text_keys(observed), Mapping):
            return observed
        padded = dict(observed)
        for member, model in self.channels.items():
            own = [name.removeprefix(f"{member}.") for name in names if name.startswith(f"{member}.")]
            if own and member in padded:
                padded[member] = model._padded(padded[member], own)
            elif not own and member not in (*padded, *names):
                padded[member] = model.no_events
        return padded

    def counts(self, observed: Any) -> Array:
        return self.prepare(observed)[1]

    def stated_counts(self) -> Mapping[str, Array]:
        return {
            f"{name}.{key}": own for name, each in self.channels.items() for key, own in each.stated_counts().items()
        }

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
            self._common[name].get(key, f"{name}.{key}"): value
            for name, each in self.channels.items()
            for key, value in each._known(parameter).items()
        }


def _with_text_keys(observed: Any) -> Any:
    """Channels may be named by numbers, such as years."""
    observed = by_label(observed)
    return {str(name): each for name, each in observed.items()} if isinstance(observed, Mapping) else observed


def _predicts_signal(model: Model) -> bool:
    return model.default_parameter == "mu" or SIGNAL in model.totals()
