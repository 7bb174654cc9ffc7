"""The curve of one scalar, or the surface of two, in any PyMC model."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pymc as pm

from mixinfer.inference.effort import TOLERANCES
from mixinfer.inference.pymc import bridge
from mixinfer.inference.pymc.conditional import Conditional, free_scalar
from mixinfer.inference.routes import missed_tolerance
from mixinfer.results.curve import Curve
from mixinfer.results.findings import Finding, reported
from mixinfer.results.record import Record
from mixinfer.results.sheet import Sheet
from mixinfer.results.surface import Surface, too_rough
from mixinfer.results.sweep import BETWEEN_SHARE, SLICES_SHARE, sweep
from mixinfer.results.table import Table
from mixinfer.results.tabulation import DEPTH, Request
from mixinfer.support.validation import positive


def marginalize(
    model: pm.Model,
    name: str | tuple[str, str],
    *,
    tolerance: float = TOLERANCES["pymc"][1],
    depth: float = DEPTH,
    seed: int = 0,
    progress: bool = True,
) -> Any:
    """The marginal likelihood of the free scalar `name`, with its own prior removed: a :class:`Curve`.

    Two names give a :class:`Surface`, with both priors removed.

    The curve's range is that prior's support. Every other free variable is integrated out under its prior.
    A ``pm.Potential`` counts as likelihood, except the one called ``<name>_prior``.

    Parameters
    ----------
    model
        Any PyMC model whose free variables are continuous.
    name
        The variable of interest, or a pair of them.
    tolerance
        The error allowed in log L. If it cannot be met, or the chains do not converge, there is a warning and
        `curve.error` says so.
    depth
        How far below the peak, in log L, the curve is tabulated.
    seed
        Fixes the random draws, so that the same call gives the same result.
    progress
        Whether long work shows a progress bar.

    Returns
    -------
    Curve or Surface
        A surface for a pair of names.
    """
    positive(tolerance, "tolerance")
    if not isinstance(model, pm.Model):
        raise TypeError(
            f"marginalize takes a PyMC model, not a {type(model).__name__}. For one of mixinfer's, call its "
            "marginal_likelihood, or pass model.to_pymc(observed)."
        )
    names = [name] if isinstance(name, str) else list(name)
    if not 1 <= len(set(names)) == len(names) <= 2:
        raise ValueError(f"Name one variable for a curve, or two different ones for a surface, not {name!r:.80}.")
    if names[1:]:
        return _surface(model, (names[0], names[1]), tolerance, positive(depth, "depth"), seed, progress)
    target = Conditional(model, names[0])

    def recompute(depth: float, reach: tuple[float, ...]) -> Table:
        return bridge.integrate(target, Request(tolerance, depth, reach, may_level_off=True), seed, progress)

    table = recompute(positive(depth, "depth"), ())
    findings = reported(missed_tolerance(table, depth, tolerance)) + _cut_short(table, names[0])
    return Curve(table, _record(model, names).finding(findings), recompute)


def _surface(
    model: pm.Model, names: tuple[str, str], tolerance: float, depth: float, seed: int, progress: bool
) -> Surface:
    """The slices run along a variable with one bound, such as a flux, if there is one: at 0 it can hide the other."""
    x, y = names
    free_scalar(model, x)
    if sum(map(math.isfinite, (across := Conditional(model, y)).bounds)) == 1:
        x, y, across = y, x, Conditional(model, x)
    along = Conditional(model, x, y)
    samplers = [bridge.NodeSampler(each, tolerance, seed) for each in across.sides()]
    _, axis, span = bridge.explored(samplers, DEPTH)

    def recompute(depth: float, x_reach: tuple[float, ...], y_reach: tuple[float, ...]) -> Sheet:
        def slice_at(value: float) -> Table:
            target = along.holding(across.unconstrained(np.array([value]))[0])
            return bridge.integrate(target, Request(SLICES_SHARE * tolerance, depth, x_reach, True), seed, False)

        request = Request(BETWEEN_SHARE * tolerance, depth, y_reach, may_level_off=True)
        return sweep(slice_at, axis, across.bounds, span, request, progress)

    sheet = recompute(max(depth, DEPTH), (), ())
    best = sheet.slices[int(sheet.ridge.values.argmax())].table
    findings = too_rough(sheet, tolerance) + _cut_short(best, x) + _cut_short(sheet.ridge, y)
    return Surface(names, sheet, _record(model, [x, y]).finding(findings), tolerance, recompute)


def _record(model: pm.Model, names: list[str]) -> Record:
    ours = getattr(model, "mixinfer_parameters", {})
    nuisances = {each.name: str(each) for members in getattr(model, "mixinfer_stacks", {}).values() for each in members}
    for each in model.free_RVs:
        if each.name not in names and each.name not in getattr(model, "mixinfer_stacks", ()):
            family = type(each.owner.op).__name__.removesuffix("RV")
            nuisances[each.name] = str(ours.get(each.name, f"your {family} prior"))
    shared = tuple(each.name for each in ours.values() if each.shared and each.name not in names)
    return Record(names[0], "pymc", nuisances=nuisances, fixed={"all else": "as in the PyMC model"}, shared=shared)


def _cut_short(table: Table, name: str) -> tuple[Finding, ...]:
    """A prior's bounds outlive it. Those of 0 and 1 are taken to be the variable's own."""
    bounds = np.array([bound for bound in table.bounds if math.isfinite(bound) and bound not in (0, 1)])
    heights = np.exp(table(bounds)[0] - table.summits()[1])
    return reported(
        Finding(
            "range",
            f"The curve stops at {name} = {bound:g}, where its prior does, though L is still {height:.0%} of its peak. "
            "Limits and intervals are cut there too. Unless that bound is physical, use pm.HalfFlat or pm.Flat.",
        )
        for bound, height in zip(bounds, heights, strict=True)
        if height > 0.01
    )
