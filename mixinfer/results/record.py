"""What a curve means and what it rests on."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mixinfer.results.findings import Finding, all_valid
from mixinfer.support.validation import one_of

SAME_SIGNAL = 0.1  # predictions for one s may differ this much, as simulated ones do
MEANINGS = {"f": "signal fraction", "s": "expected signal events", "mu": "signal strength"}


@dataclass(frozen=True)
class Record:
    """Everything about a curve but its values.

    Attributes
    ----------
    scales
        The values of f, s and mu that stand for one and the same signal, for those that are defined.
    shared
        The nuisance parameters that the user named, and that another experiment could therefore have too.
    tail_power
        k, where the priors make L fall like a power t^−k in the end.
    events
        Fingerprints of the observed scores.
    notes, findings
        Plain facts, and doubts.
    digest
        Of the counts and the shapes, by which a check knows its own curve. It is empty where that is unknown.
    """

    parameter: str
    method: str = "direct"
    scales: Mapping[str, float] = field(default_factory=dict)
    totals: Mapping[str, float] = field(default_factory=dict)
    nuisances: Mapping[str, str] = field(default_factory=dict)
    fixed: Mapping[str, str] = field(default_factory=dict)
    shared: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    tail_power: float = math.inf
    events: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    digest: str = ""

    @property
    def messages(self) -> tuple[str, ...]:
        return (*(each.message for each in self.findings), *self.notes)

    def finding(self, findings: tuple[Finding, ...]) -> Record:
        return replace(self, findings=self.findings + findings)

    def noting(self, notes: tuple[str, ...]) -> Record:
        return replace(self, notes=self.notes + notes)

    def factor_to(self, parameter: str) -> float:
        """The value of `parameter` for each unit of this curve's own."""
        if parameter == self.parameter:
            return 1.0
        one_of(parameter, MEANINGS, "parameter")
        if parameter in self.scales and self.parameter in self.scales:
            return self.scales[parameter] / self.scales[self.parameter]
        if self.parameter == "f" and "s" not in self.scales:
            reason = (
                "it is conditional on the number of events N, and f·N would give limits that are too tight. "
                f"Compute it with parameter={parameter!r} instead"
            )
        elif self.parameter not in self.scales:
            reason = "no scale between the two is known"
        elif parameter == "mu":
            reason = "mu needs the expected signal, from the signal's weights or total"
        elif parameter == "f":
            reason = "f needs one experiment with at least one observed event"
        else:
            reason = "its parts differ in the signal that they expect"
        raise ValueError(f"This curve in {self.parameter} cannot be given in {parameter}: {reason}.")

    def combined(self, other: Record) -> Record:
        """The record of a product, if the two may be multiplied."""
        if "f" in (self.parameter, other.parameter):
            raise ValueError(
                "Curves in f cannot be multiplied, since each experiment has its own signal fraction. "
                "Use curves in s or in mu."
            )
        if self.parameter != other.parameter:
            raise ValueError(
                f"A curve in {self.parameter} cannot be multiplied by one in {other.parameter}; "
                "convert one with .to() first (--parameter)."
            )
        if (self.method == "profile") != (other.method == "profile"):
            raise ValueError("A profile likelihood cannot be multiplied by a marginal one.")
        if common := sorted(set(self.shared) & set(other.shared)):
            raise ValueError(
                f"Both curves integrate out {', '.join(map(repr, common))}, so they are not independent. "
                "Fit them together with mi.JointModel."
            )
        if set(self.events) & set(other.events):
            raise ValueError("Both curves are of the same observed events, which would count twice. Use one of them.")
        if self.parameter == "s" and "mu" in self.scales and "mu" in other.scales:
            predicted = [1 / each.factor_to("mu") for each in (self, other)]
            require_one_s(predicted, "experiment", 'Multiply them in mu: a.to("mu") * b.to("mu") (--parameter mu).')
        scales = {self.parameter: 1.0} if self.scales or other.scales else {}
        for name in (name for name in ("s", "mu") if name in self.scales and name in other.scales):
            if math.isclose(self.factor_to(name), other.factor_to(name)):
                scales[name] = self.factor_to(name)

        before = self._experiments()

        def both(attribute: str) -> dict[str, Any]:
            return _numbered(getattr(self, attribute), 0) | _numbered(getattr(other, attribute), before)

        return Record(
            self.parameter,
            "profile" if self.method == "profile" else "product",
            scales,
            both("totals"),
            both("nuisances"),
            both("fixed"),
            self.shared + other.shared,
            tuple(dict.fromkeys(self.notes + other.notes)),
            self.tail_power + other.tail_power,
            self.events + other.events,
            tuple(dict.fromkeys(self.findings + other.findings)),
        )

    def _experiments(self) -> int:
        """How many were multiplied."""
        names = (*self.totals, *self.nuisances, *self.fixed)
        return max((_name_and_number(name)[1] for name in names), default=1)


class Recorded:
    """What a curve and a surface show of their record."""

    record: Record

    @property
    def method(self) -> str:
        """What made it: ``"direct"``, ``"sampler"``, ``"pymc"``, ``"profile"`` or ``"product"``."""
        return self.record.method

    @property
    def nuisances(self) -> Mapping[str, str]:
        """What was integrated out, with its prior."""
        return self.record.nuisances

    @property
    def notes(self) -> tuple[str, ...]:
        """Remarks on how it was made, and the messages of its findings."""
        return self.record.messages

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The doubts about it. Each has a `kind` and a `message`, and says whether it is `serious`."""
        return self.record.findings

    @property
    def valid(self) -> bool:
        """Whether it may be quoted: none of its findings is serious."""
        return all_valid(self.findings)


def require_one_s(predicted: Sequence[float], part: str, remedy: str) -> None:
    """Refuse to give one s to experiments or channels for which one theory predicts different ones."""
    if predicted and not math.isclose(min(predicted), max(predicted), rel_tol=SAME_SIGNAL):
        raise ValueError(
            f"One {part} predicts s = {min(predicted):.4g} and the other {max(predicted):.4g}, so they do not measure "
            f"the same s. {remedy}"
        )


def _name_and_number(name: str) -> tuple[str, int]:
    match = re.fullmatch(r"(.*) \[(\d+)\]", name)
    return (match[1], int(match[2])) if match else (name, 1)


def _numbered(entries: Mapping[str, Any], before: int) -> dict[str, Any]:
    """Each name with the number of its experiment, which follows so many others."""
    parts = map(_name_and_number, entries)
    return {f"{name} [{number + before}]": value for (name, number), value in zip(parts, entries.values(), strict=True)}
