"""Any model, with other priors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from mixinfer.likelihood import Likelihood
from mixinfer.models import changes
from mixinfer.models.base import Model, View
from mixinfer.priors import PriorLike
from mixinfer.samples import Sample
from mixinfer.support.validation import Array


def with_priors(model: Model, priors: Mapping[str, PriorLike]) -> Model:
    for name, given in changes.items(priors):
        core = model.rate_model()
        # A known b is no parameter, and the efficiency sets the scale of mu, so the model itself restates those.
        named = any(each.name == name and each.shared for each in core.parameters)
        other = None if named else model._restated(name, given)
        model = other or ChangedModel(model, dict.fromkeys(changes.rows_of(core, name), given))
        model.rate_model()  # so that a wrong prior is refused here
    return model


class ChangedModel(Model):
    """What :meth:`Model.with_priors` returns. It has every attribute of the `original`."""

    def __init__(self, original: Model, by_row: Mapping[str, PriorLike]) -> None:
        if isinstance(original, ChangedModel):
            by_row, original = {**original._by_row, **by_row}, original.original
        self.original: Model = original
        self._by_row: Mapping[str, PriorLike] = by_row
        self.default_parameter, self.notes, self.findings = (
            original.default_parameter,
            original.notes,
            original.findings,
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "original":  # pickle asks before there is an original
            raise AttributeError(name)
        return getattr(self.original, name)

    def _changed(self, core: Likelihood, channel: str) -> Likelihood:
        own = {row: row.removeprefix(f"{channel}." if channel else "") for row in (*core.rows, *core.fixed)}
        return changes.applied(core, {row: self._by_row[name] for row, name in own.items() if name in self._by_row})

    def _build(self, parameter: str, events: float | None, channel: str) -> Likelihood:
        return self._changed(self.original._build(parameter, events, channel), channel)

    def prepare(self, observed: Any, parameter: str | None = None, channel: str = "") -> tuple[Likelihood, Array]:
        core, counts = self.original.prepare(observed, parameter, channel)
        return self._changed(core, channel), counts

    def with_fixed_bins(self, events: Sequence[Mapping[str, Sample]]) -> Model:
        return ChangedModel(self.original.with_fixed_bins(events), self._by_row)

    def _restated(self, name: str, given: PriorLike) -> Model | None:
        other = self.original._restated(name, given)
        kept = {row: each for row, each in self._by_row.items() if row not in (name, f"{name}_factor")}
        return other and ChangedModel(other, kept)

    def _fixed(self, parameter: str) -> Mapping[str, str]:
        held = self._build(parameter, 1.0, "").fixed
        known = {name: value for name, value in self.original._fixed(parameter).items() if name not in self._by_row}
        return known | {row: f"{held[row]:.6g}" for row in self._by_row if row in held}

    @property
    def views(self) -> list[View]:
        return self.original.views

    def counts(self, observed: Any) -> Array:
        return self.original.counts(observed)

    def totals(self) -> dict[str, float]:
        return self.original.totals()

    def scales(self, parameter: str, events: float | None) -> dict[str, float]:
        return self.original.scales(parameter, events)

    def fingerprints(self, observed: Any) -> tuple[str, ...]:
        return self.original.fingerprints(observed)

    def stated_counts(self) -> Mapping[str, Array]:
        return self.original.stated_counts()

    def _parameter(self, parameter: str | None) -> str:
        return self.original._parameter(parameter)

    def _padded(self, observed: Any, names: Sequence[str]) -> Any:
        return self.original._padded(observed, names)

    def __repr__(self) -> str:
        return super().__repr__().replace(type(self).__name__, type(self.original).__name__, 1)
