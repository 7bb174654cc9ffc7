"""A parameter: its name, its domain and its prior."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mixinfer.priors import Prior
from mixinfer.priors.restricted import Restricted

RESERVED = ("mu", "rate", "observed", "bin", "chain", "draw")  # in our models and their traces
WHOLE_LINE = (-math.inf, math.inf)


@dataclass(frozen=True, eq=False)
class Parameter:
    """A scalar, or a vector with `labels` whose prior holds columns.

    In a fit, the prior acts as a constraint term. `bounds` cut it, and leave its family as it is. `shared` marks a
    parameter that the user named, and which is the same wherever that name recurs.
    """

    name: str
    prior: Prior
    labels: tuple[str, ...] | None = None
    shared: bool = False
    description: str = ""
    bounds: tuple[float, float] = WHOLE_LINE
    flat_under_count: bool = False  # whether the prior is a published count's constraint term times a flat density

    def __str__(self) -> str:
        return self.description or str(self.bounded_prior)

    @cached_property
    def rows(self) -> tuple[str, ...]:
        return (self.name,) if self.labels is None else tuple(f"{self.name}[{label}]" for label in self.labels)

    @property
    def domain(self) -> tuple[float, float]:
        return max(self.bounds[0], self.prior.lower), min(self.bounds[1], self.prior.upper)

    @cached_property
    def bounded_prior(self) -> Prior:
        whole = self.domain == (self.prior.lower, self.prior.upper)
        return self.prior if whole else Restricted(self.prior, *self.domain)

    @cached_property
    def nominal(self) -> Any:
        """The value that stands for the prior, where one is needed."""
        centre = getattr(self.prior, "mu", self.prior.mean)
        inside = (centre > self.domain[0]) & (centre < self.domain[1])
        return centre if np.all(inside) else np.where(inside, centre, self.bounded_prior.quantile(np.array(0.0)))

    def within(self, lower: float, upper: float) -> Parameter:
        return replace(self, bounds=(max(self.bounds[0], lower), min(self.bounds[1], upper)))


def merge_parameters(parameters: Sequence[Parameter]) -> tuple[Parameter, ...]:
    """One parameter for each name. Those that share a name must share a prior."""
    merged: dict[str, Parameter] = {}
    for each in parameters:
        first = merged.setdefault(each.name, each)
        if first is not each and not (
            first.shared
            and each.shared
            and first.rows == each.rows
            and repr(first.bounded_prior) == repr(each.bounded_prior)
        ):
            raise ValueError(
                f"The name {each.name!r} stands for two different parameters, with the priors {first.bounded_prior} "
                f"({len(first.rows)} values) and {each.bounded_prior} ({len(each.rows)}). "
                "Rename one, or make them agree."
            )
    return tuple(merged.values())
