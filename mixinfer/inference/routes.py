"""The choice between the direct integrator and the one through PyMC."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mixinfer.inference.branches import MOST_SPLITS, one_sided
from mixinfer.inference.direct import curve as direct
from mixinfer.inference.direct.importance import Effort
from mixinfer.inference.profile import profile
from mixinfer.likelihood import Likelihood
from mixinfer.results.curve import Curve
from mixinfer.results.findings import Finding, reported
from mixinfer.results.record import Record
from mixinfer.results.table import Table
from mixinfer.results.tabulation import DEPTH, Request
from mixinfer.support.validation import Array, positive

METHODS = ("auto", "direct", "pymc")
AIM, ACCEPTABLE = 0.01, 0.05  # errors in log L


@dataclass(frozen=True, eq=False)
class Job:
    """One experiment's integral."""

    model: Likelihood
    counts: Array
    tolerance: float | None = None
    seed: int = 0
    progress: bool = False

    def __post_init__(self) -> None:
        if self.tolerance is not None:
            positive(self.tolerance, "tolerance")
        slope, background = self.model.parts(np, self.model.vector())
        unexplained = (self.counts > 0) & (slope[:, 0] == 0) & (background[:, 0] == 0)
        if unexplained.any():
            where = int(unexplained.argmax())
            raise ValueError(
                f"{self.counts[where]:g} events were observed in the bin {self.model.bins[where]!r}, where the "
                "model expects neither signal nor background. Merge that bin, or leave exact_templates off."
            )
        if not slope.any() and not self.model.conditional:
            raise ValueError("The model expects no signal in any bin, so the data say nothing about it.")

    @property
    def acceptable(self) -> float:
        return self.tolerance or ACCEPTABLE

    def tabulate(self, method: str, depth: float, reach: tuple[float, ...] = ()) -> Table:
        if method == "pymc":
            from mixinfer.inference.pymc.bridge import integrate_rate_model

            request = Request(self.acceptable, depth, reach)
            return integrate_rate_model(self.model, self.counts, request, self.seed, self.progress)
        request = Request(self.tolerance or AIM, depth, reach)
        if method == "profile":
            return profile(self.model, self.counts, request)
        return direct.integrate(
            self.model, self.counts[None], request, Effort(self.seed, self.acceptable, progress=self.progress)
        )

    def curve(self, record: Record, method: str = "auto", depth: float = DEPTH) -> Curve:
        ran, table, notes = _choose_route(self, method, depth)
        return Curve(table, replace(record, method=ran).finding(notes), partial(self.tabulate, ran))


def _choose_route(job: Job, method: str, depth: float) -> tuple[str, Table, tuple[Finding, ...]]:
    """The method that ran, its table, and what the user should be told."""
    if not 10 <= depth <= 1e4:
        raise ValueError(f"depth must lie between 10 and 10,000, not {depth}.")
    ran = "direct" if method == "auto" else method
    table = job.tabulate(ran, depth)
    too_large = table.error(depth)[0] > job.acceptable
    if too_large and len(two_modes := one_sided(job.model, job.counts)) > MOST_SPLITS:
        note = f"Both modes count for only {MOST_SPLITS} of the one-sided {two_modes}; make the rest symmetric."
        return ran, table, (*missed_tolerance(table, depth, job.acceptable), Finding("modes", note, True))
    if method == "auto" and too_large:
        other = job.tabulate("pymc", depth)
        # Failed importance sampling can understate its error, so it must be clearly better to be kept.
        if other.error(depth)[0] < 2 * table.error(depth)[0]:
            ran, table = "pymc", other
    return ran, table, missed_tolerance(table, depth, job.acceptable)


def missed_tolerance(table: Table, depth: float, tolerance: float) -> tuple[Finding, ...]:
    """A warning, and the same words as a note for the curve, if the error is too large."""
    error = table.error(depth)[0]
    note = f"The error in log L is {error:.2g}, above the tolerance of {tolerance:g}."
    return reported([] if error <= tolerance else [Finding("tolerance", note, serious=True)])
