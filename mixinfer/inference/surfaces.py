"""The surface of two parameters: a curve in one at each of a few values of the other, by any of the integrators."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mixinfer.inference.doubts import about_the_fit, with_bounded_factors
from mixinfer.inference.location import locate
from mixinfer.inference.routes import Job, require_depth
from mixinfer.inference.survey import cut_short, layout_of, survey, with_range
from mixinfer.likelihood import Likelihood
from mixinfer.priors import Flat, Normal, Prior, Uniform
from mixinfer.results.findings import Finding, reported
from mixinfer.results.posterior import weigh
from mixinfer.results.record import Record
from mixinfer.results.sheet import HELD_DEPTH, Sheet
from mixinfer.results.surface import Surface, too_rough
from mixinfer.results.sweep import BETWEEN_SHARE, SLICES_SHARE, sweep
from mixinfer.results.table import Table
from mixinfer.results.tabulation import DEPTH, Request
from mixinfer.support.validation import Array

LINKED = 1.5  # the sampler's surfaces have the errors of two curves
SPARED = 26.0  # in log L: by how much the sampler's range of y is shallower than the depth
PATIENCE = 3e7  # about the nanoseconds that the sampler may spend on a slice, times the square of its tolerance
WIDE = 30.0  # times a parameter's prior, for one that stands in for a flat one


def about(model: Likelihood, counts: Array, name: str, held: str | None = None) -> Likelihood:
    """The model for a curve in `name`. Its range is found with the parameter `held` at its nominal value."""
    if name == model.interest:
        return model
    other = model.about(name, _flat_prior(model, counts))
    part = other.fixing({held: other.vector()[other.slices[held]]}) if held else other
    return other.changed(bounds=with_range(part, counts).bounds)


def _flat_prior(model: Likelihood, counts: Array) -> Prior:
    """On the model's parameter of interest; from 0, for a signal."""
    lower, upper = model.bounds if model.guide else (max(model.bounds[0], 0.0), model.bounds[1])
    if math.isfinite(upper - lower):
        return Uniform(lower, upper)
    location = locate(model, counts[None])
    if lower == 0:
        return Flat(typical=float(max(location.peak[0], 0) + min(location.sd[0], 1e3 * location.one_event[0])))
    assert model.guide is not None
    return Normal(
        float(location.peak[0]), WIDE * float(max(location.sd[0], np.nan_to_num(model.guide.prior.sd, posinf=0)))
    )


@dataclass
class _Slicer:
    """The sampler gives each slice up to a constant. One more curve, in y with x integrated out, gives those."""

    job: Job  # in x
    across: Likelihood  # in y
    method: str
    depth: float
    reach: tuple[tuple[float, ...], tuple[float, ...]]

    def __post_init__(self) -> None:
        self.ran = "sampler" if self.method == "auto" and self.job.model.large else self.method
        self.findings, self._whole, self._ladder = dict[str, Finding](), dict[float, Table](), None

    def __call__(self, y: float) -> Table:
        job = replace(self.job, model=self.job.model.fixing({self.across.interest: y}))
        depth = self._link.values.max() - self._link(np.array([y]))[0, 0] if self.ran == "sampler" else 0.0
        if self.ran == "sampler":  # its tolerance grows with the depth, across the slices as along them
            allowed = job.effort.acceptable("sampler") * max(growth := depth / self._link.growth, 1)
            job = replace(job, tolerance=allowed if growth > 1 else job.tolerance, budget=PATIENCE / allowed**2)
        outcome = job.run("sampler" if self.ran == "sampler" else self.method, self.depth, self.reach[0], self._ladder)
        self.ran, self._ladder, table = outcome.method, outcome.ladder, outcome.table
        self._note(outcome.findings if depth < HELD_DEPTH else ())
        if outcome.method != "sampler":
            self._whole[y] = table
            return table
        link = self._link
        shift = link(np.array([y]))[0, 0] - self._log_mass(table)
        of_mass = np.average(table.errors[0], weights=np.exp(-table.depths()[0]) * np.gradient(table.nodes))
        errors = np.hypot(np.maximum(table.errors, of_mass), np.interp(y, link.nodes, link.errors[0]))
        return replace(table, values=table.values + shift, errors=errors)

    def _note(self, findings: tuple[Finding, ...]) -> None:
        """The surface has an error of its own, in which deep slices do not count."""
        self.findings |= {each.kind: each for each in findings if each.kind != "tolerance"}

    def _log_mass(self, table: Table) -> float:
        own = next(each for each in self.across.parameters if each.name == self.job.model.interest)
        return float(weigh(table, own.bounded_prior).log_values[0, 0])

    @cached_property
    def _link(self) -> Table:
        cut = np.isfinite(self.across.bounds).all()
        depth, reach = (self.depth - DEPTH + HELD_DEPTH, self.across.bounds) if cut else (self.depth, self.reach[1])
        outcome = replace(self.job, model=self.across).run("sampler", depth, reach)
        self._note(outcome.findings)
        table = outcome.table
        if not self._whole:
            return table
        y = max(self._whole, key=lambda y: self._whole[y].values.max())  # onto the scale of the direct slices
        return replace(table, values=table.values + self._log_mass(self._whole[y]) - table(np.array([y]))[0, 0])


def _swept(job: Job, across: Likelihood, method: str, depth: float, *reach: tuple[float, ...]) -> tuple[Sheet, _Slicer]:
    counts, own = job.counts, job.tolerance and SLICES_SHARE * job.tolerance
    found, bounds = survey(across, counts), across.bounds
    axis, span = layout_of(across, counts, found, depth, job.model.interest)
    if method == "sampler" or (method == "auto" and job.model.large):
        # Far below the peak a large model's posterior breaks into modes, which would cost more than all the rest.
        low, high = layout_of(across, counts, found, depth - SPARED, job.model.interest)[1]
        span = min([low, *reach[1]]), max([high, *reach[1]])
        across = across.changed(bounds=span)
    slicer = _Slicer(replace(job, tolerance=own, progress=False), across, method, depth, (reach[0], reach[1]))
    request = Request(BETWEEN_SHARE * job.effort.acceptable("direct"), depth, reach[1], may_level_off=True)
    return replace(sweep(slicer, axis, across.bounds, span, request, job.progress), bounds=bounds), slicer


def _sheet(job: Job, across: Likelihood, method: str, depth: float, *reach: tuple[float, ...]) -> Sheet:
    return _swept(job, across, method, depth, *reach)[0]


def surface(job: Job, names: tuple[str, str], record: Record, method: str, depth: float) -> Surface:
    """`job` is in the parameter along the slices, which is one of the `names`."""
    require_depth(depth)
    counts, name = job.counts, names[names[0] == job.model.interest]
    model, unbounded = (job.model, []) if method == "profile" else with_bounded_factors(job.model, counts)
    job, across = replace(job, model=model), about(model, counts, name)
    sheet, slicer = _swept(job, across, method, max(depth, DEPTH), (), ())
    tolerance = job.tolerance or job.effort.acceptable(slicer.ran) * (LINKED if slicer.ran == "sampler" else 1)
    best = int(sheet.ridge.values.argmax())
    own = sheet.slices[best].table
    doubts = about_the_fit(
        model.with_parameters([replace(across.guide, prior=_held(sheet, best))]) if across.guide else model,
        counts,
        float(own.summits()[0][0]),
        marginal=method != "profile",
    )
    # Chains that part in a slice's far tail do no harm.
    own_doubts = [each for each in slicer.findings.values() if each.kind != "chains" or sheet.error > tolerance]
    findings = [*unbounded, *own_doubts, *cut_short(model, own), *cut_short(across, sheet.ridge), *doubts]
    record = replace(record, method=slicer.ran).finding(reported(findings) + too_rough(sheet, tolerance))
    return Surface(names, sheet, record, tolerance, partial(_sheet, job, across, slicer.ran))


def _held(sheet: Sheet, best: int) -> Prior:
    """Between the slices around the peak, which the best of them can miss by several standard deviations."""
    return Uniform(float(sheet.nodes[max(best - 1, 0)]), float(sheet.nodes[min(best + 1, len(sheet.nodes) - 1)]))
