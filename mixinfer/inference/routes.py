"""The choice of an integrator for one experiment, and the findings about its result."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mixinfer.inference.direct import curve as direct
from mixinfer.inference.doubts import about_the_fit, with_bounded_factors
from mixinfer.inference.efficiency import with_efficiency_last
from mixinfer.inference.effort import Effort, TooHard, direct_budget
from mixinfer.inference.profile import profile
from mixinfer.inference.survey import cut_short
from mixinfer.inference.swelling import about_swelling
from mixinfer.inference.tails import attainable, short_of_a_wall, with_tail_ended
from mixinfer.likelihood import Likelihood
from mixinfer.results.curve import Curve
from mixinfer.results.findings import Finding, reported
from mixinfer.results.record import Record
from mixinfer.results.table import Table
from mixinfer.results.tabulation import DEPTH, Request
from mixinfer.support.validation import Array

METHODS = ("auto", "direct", "sampler", "pymc")


@dataclass(frozen=True, eq=False)
class Outcome:
    """The `method` that ran, and what it gave. The sampler leaves its `ladder`, from which a similar job can start."""

    method: str
    table: Table
    findings: tuple[Finding, ...]
    ladder: Any = None


@dataclass(frozen=True, eq=False)
class Job:
    """One experiment's integral."""

    model: Likelihood
    counts: Array
    tolerance: float | None = None
    seed: int = 0
    progress: bool = False
    budget: float = math.inf  # for the sampler, in about nanoseconds

    def __post_init__(self) -> None:
        require_possible(self.model, self.counts)

    @property
    def effort(self) -> Effort:
        return Effort(self.tolerance, self.seed, self.progress, self.budget)

    def run(self, method: str, depth: float, reach: tuple[float, ...] = (), like: Any = None) -> Outcome:
        """`like` is the ladder of a similar model or similar counts, which saves the sampler its start."""
        rows = len(self.model.without_efficiency.rows)
        if (method == "auto" and rows <= 1) or (method == "sampler" and not rows):
            method = "direct"  # quadrature
        if method != "auto":
            return self._by(method, self.effort, depth, reach, like)
        if not self.model.large:
            with suppress(TooHard):
                effort = replace(self.effort, budget=direct_budget(self.model))
                outcome = self._by("direct", effort, depth, reach)
                if all(each.kind != "tolerance" for each in outcome.findings):
                    return outcome
        return self._by("sampler", self.effort, depth, reach, like)

    def _by(self, method: str, effort: Effort, depth: float, reach: tuple[float, ...], like: Any = None) -> Outcome:
        request, findings, ladder = Request(effort.aim(method), depth, reach), list[Finding](), None
        request = (short_of_a_wall if method == "profile" else attainable)(self.model, self.counts, request)

        def integrate(model: Likelihood, request: Request) -> Table:
            nonlocal ladder
            if method == "direct":
                return direct.integrate(model, self.counts[None], request, effort)
            from mixinfer.inference.sampler.curve import Ladder

            ladder = Ladder(model, self.counts, request, effort, like)
            findings.extend(ladder.findings(table := ladder.table()))
            return table

        if method == "profile":
            table, findings = profile(self.model, self.counts, request)
        elif method == "pymc":
            from mixinfer.inference.pymc.bridge import integrate_rate_model

            table = integrate_rate_model(self.model, self.counts, request, self.seed, self.progress)
        else:
            table = with_efficiency_last(integrate, self.model, request)
        if request.furthest < math.inf:
            table, about_the_tail = with_tail_ended(table)
            findings += about_the_tail
        findings += missed_tolerance(table, request.depth, effort.acceptable(method))
        return Outcome(method, table, tuple(findings), ladder)

    def tabulate(self, method: str, depth: float, reach: tuple[float, ...] = ()) -> Table:
        """For a curve that is asked for values further out, and has no place for new findings."""
        outcome = self.run(method, depth, reach)
        reported(each for each in outcome.findings if each.serious)
        return outcome.table

    def curve(self, record: Record, method: str = "auto", depth: float = DEPTH) -> Curve:
        return self.curve_and_ladder(record, method, depth)[0]

    def curve_and_ladder(
        self, record: Record, method: str = "auto", depth: float = DEPTH, like: Any = None
    ) -> tuple[Curve, Any]:
        """The curve, after a warning for each new finding; and the sampler's ladder, if that ran."""
        require_depth(depth)
        model, unbounded = (self.model, []) if method == "profile" else with_bounded_factors(self.model, self.counts)
        job = self if model is self.model else replace(self, model=model)
        outcome = job.run(method, depth, (), like)
        curve = Curve(outcome.table, replace(record, method=outcome.method), partial(job.tabulate, outcome.method))
        doubts = about_the_fit(model, self.counts, curve.peak, marginal=method != "profile")
        if method != "profile":
            doubts += about_swelling(model, self.counts, outcome.table, self.effort.acceptable(outcome.method))
        if findings := reported([*unbounded, *outcome.findings, *cut_short(model, outcome.table), *doubts]):
            curve = replace(curve, record=curve.record.finding(findings))
        return curve, outcome.ladder


def require_depth(depth: float) -> None:
    if not 10 <= depth <= 1e4:
        raise ValueError(f"depth must lie between 10 and 10,000, not {depth}.")


def require_possible(model: Likelihood, counts: Array) -> None:
    slope, background = (each[:, 0] for each in model.line(model.vector(), model.guide.nominal if model.guide else 0))
    if (unexplained := (counts > 0) & (slope == 0) & (background == 0)).any():
        unexplained &= ~_can_fill(model)
    if unexplained.any():
        where = int(unexplained.argmax())
        raise ValueError(
            f"{counts[where]:g} events were observed in the bin {model.bins[where]!r}, where the "
            "model expects neither signal nor background. Merge that bin, or leave exact_templates off."
        )
    if not slope.any() and not model.conditional and model.interest == model.strength:
        raise ValueError("The model expects no signal in any bin, so the data say nothing about it.")


def _can_fill(model: Likelihood) -> Array:
    """Whether some variation puts events into each bin."""
    return (model.rates(np, 1.0, model.space.draw(np.random.default_rng(0), 32)) > 0).any(axis=1)


def missed_tolerance(table: Table, depth: float, tolerance: float) -> tuple[Finding, ...]:
    error = table.error(depth)[0]
    if error <= tolerance:
        return ()
    size = f"{error:.2g}" if math.isfinite(error) else "unknown"
    return (Finding("tolerance", f"The error in log L is {size}, above the tolerance of {tolerance:g}.", True),)
