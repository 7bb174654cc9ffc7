"""How hard an integrator should try."""

import math
from dataclasses import dataclass

from mixinfer.likelihood import Likelihood
from mixinfer.support.validation import positive

# The errors in log L that each method aims at by default, and those that it settles for in hard models.
TOLERANCES = {"direct": (0.01, 0.05), "profile": (0.01, 0.05), "sampler": (0.05, 0.1), "pymc": (0.05, 0.05)}


def direct_budget(model: Likelihood) -> float:
    """About twice the nanoseconds of a short run of the sampler, and at least the time that it takes to load."""
    return max(1e9, 1e4 * (4 * model.graph.terms + 200 * len(model.rows)))


class TooHard(Exception):
    """The direct route would take longer than the sampler."""


@dataclass(frozen=True)
class Effort:
    """The direct route raises `TooHard` once it expects to need more than `budget`, in about nanoseconds.

    The sampler stops there, with the error that it has reached.
    """

    tolerance: float | None = None
    seed: int = 0
    progress: bool = False
    budget: float = math.inf

    def __post_init__(self) -> None:
        if self.tolerance is not None:
            positive(self.tolerance, "tolerance")

    def aim(self, method: str) -> float:
        return self.tolerance or TOLERANCES[method][0]

    def acceptable(self, method: str) -> float:
        return self.tolerance or TOLERANCES[method][1]
