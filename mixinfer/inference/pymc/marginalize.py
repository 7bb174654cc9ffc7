"""The curve of one scalar in any PyMC model."""

from __future__ import annotations

import math

import numpy as np
import pymc as pm

from mixinfer.inference.effort import TOLERANCES
from mixinfer.inference.pymc import bridge
from mixinfer.inference.pymc.conditional import Conditional
from mixinfer.inference.routes import missed_tolerance
from mixinfer.results.curve import Curve
from mixinfer.results.findings import Finding, reported
from mixinfer.results.record import Record
from mixinfer.results.table import Table
from mixinfer.results.tabulation import DEPTH, Request
from mixinfer.support.validation import positive


def marginalize(
    model: pm.Model,
    name: str,
    *,
    tolerance: float = TOLERANCES["pymc"][1],
    depth: float = DEPTH,
    seed: int = 0,
    progress: bool = True,
) -> Curve:
    """The marginal likelihood of the free scalar `name`, with its own prior removed.

    The curve's range is that prior's support. Every other free variable is integrated out under its prior.
    A ``pm.Potential`` counts as likelihood, except the one called ``<name>_prior``.

    Parameters
    ----------
    tolerance
        The error allowed in log L. If it cannot be met, or the chains do not converge, there is a warning and
        `curve.error` says so.
    depth
        How far below the peak, in log L, the curve is tabulated.
    """
    positive(tolerance, "tolerance")
    if not isinstance(model, pm.Model):
        raise TypeError(
            f"marginalize takes a PyMC model, not a {type(model).__name__}. For one of mixinfer's, call its "
            "marginal_likelihood, or pass model.to_pymc(observed)."
        )
    target = Conditional(model, name)

    def recompute(depth: float, reach: tuple[float, ...]) -> Table:
        return bridge.integrate(target, Request(tolerance, depth, reach, may_level_off=True), seed, progress)

    table = recompute(positive(depth, "depth"), ())
    ours = getattr(model, "mixinfer_parameters", {})
    nuisances = {each.name: str(each) for members in getattr(model, "mixinfer_stacks", {}).values() for each in members}
    for each in model.free_RVs:
        if each.name != name and each.name not in getattr(model, "mixinfer_stacks", ()):
            family = type(each.owner.op).__name__.removesuffix("RV")
            nuisances[each.name] = str(ours.get(each.name, f"your {family} prior"))
    shared = tuple(each.name for each in ours.values() if each.shared and each.name != name)
    record = Record(name, "pymc", nuisances=nuisances, fixed={"all else": "as in the PyMC model"}, shared=shared)
    return Curve(
        table, record.finding(reported(missed_tolerance(table, depth, tolerance)) + _cut_short(table, name)), recompute
    )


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
