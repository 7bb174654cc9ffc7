"""What a curve means and what it rests on."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mixinfer.checks import one_of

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
                "convert one with .to() first."
            )
        if (self.method == "profile") != (other.method == "profile"):
            raise ValueError("A profile likelihood cannot be multiplied by a marginal one.")
        if common := sorted(set(self.shared) & set(other.shared)):
            raise ValueError(
                f"Both curves integrate out {', '.join(map(repr, common))}, so they are not independent. "
                "Fit them together with mi.JointModel."
            )
        scales = {self.parameter: 1.0} if self.scales or other.scales else {}
        for name in {"s", "mu"} & set(self.scales) & set(other.scales):
            if math.isclose(self.factor_to(name), other.factor_to(name)):
                scales[name] = self.factor_to(name)

        def both(attribute: str) -> dict[str, Any]:
            parts = enumerate((getattr(self, attribute), getattr(other, attribute)), 1)
            return {f"{name} [{number}]": value for number, part in parts for name, value in part.items()}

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
        )
