"""The curve of one scalar in any PyMC model."""

from __future__ import annotations

import pymc as pm

from mixinfer.checks import positive
from mixinfer.curves.curve import Curve
from mixinfer.curves.record import Record
from mixinfer.curves.table import Table
from mixinfer.curves.tabulation import DEPTH, Request
from mixinfer.integration import bridge
from mixinfer.integration.conditional import Conditional
from mixinfer.integration.routes import ACCEPTABLE, missed_tolerance


def marginalize(
    model: pm.Model,
    name: str,
    *,
    tolerance: float = ACCEPTABLE,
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
    target = Conditional(model, name)

    def recompute(depth: float, reach: tuple[float, ...]) -> Table:
        return bridge.integrate([target], Request(tolerance, depth, reach, may_level_off=True), seed, progress)

    table = recompute(positive(depth, "depth"), ())
    ours = getattr(model, "mixinfer_parameters", {})
    nuisances = {
        each.name: str(ours[each.name])
        if each.name in ours
        else f"your {type(each.owner.op).__name__.removesuffix('RV')} prior"
        for each in model.free_RVs
        if each.name != name
    }
    shared = tuple(each.name for each in ours.values() if each.shared and each.name != name)
    record = Record(name, "pymc", nuisances=nuisances, fixed={"all else": "as in the PyMC model"}, shared=shared)
    return Curve(table, record.noting(missed_tolerance(table, depth, tolerance)), recompute)
