"""The profile likelihood, which maximizes where the marginal one integrates."""

from dataclasses import replace

import numpy as np

from mixinfer.inference.branches import best_modes
from mixinfer.inference.direct.curve import without_nuisances
from mixinfer.inference.fitting import unconverged
from mixinfer.inference.location import layout, locate
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import Cases
from mixinfer.results.findings import Finding
from mixinfer.results.table import Table
from mixinfer.results.tabulation import Request, tabulate
from mixinfer.support.validation import Array

ACCURACY = 1e-4  # of each fit, in log L
UNDERSTATED = 5.0  # a search that converges slowly has this much more to gain than its next step promises


def profile(model: Likelihood, counts: Array, request: Request) -> tuple[Table, list[Finding]]:
    """Tabulate it for one experiment."""
    location, space = locate(model, counts[None]), model.values
    axis, span = layout(model, counts[None], location, request.depth)
    if not model.rows:
        return tabulate(without_nuisances(model, counts[None]), axis, model.bounds, span, request), []
    known_at, known = np.empty(0), np.where(space.free, model.space.values(location.modes), space.start)
    shortfalls, forked = dict[float, float](), False

    def evaluate(t: Array) -> tuple[Array, Array]:
        nonlocal known_at, known, forked
        start = known[:, np.abs(t[:, None] - known_at).argmin(axis=1)] if len(known_at) else known
        modes, forks = best_modes(Cases.of(model, counts, t, space), start, ACCURACY)
        known, known_at = np.hstack([known, modes.v]) if len(known_at) else modes.v, np.append(known_at, t)
        shortfalls.update(zip(t.tolist(), modes.shortfalls, strict=True))
        forked |= any(forks)
        return modes.heights[None], UNDERSTATED * (ACCURACY + np.minimum(modes.shortfalls, 1e6)[None])

    table = tabulate(evaluate, axis, model.bounds, span, replace(request, tolerance=request.tolerance / 3))
    counted = table.nodes[(table.depths()[0] <= request.depth) | (table.nodes == 0)]
    # Where another mode takes over there is a kink, whose error the interpolation understates.
    table = replace(table, errors=3 * table.errors) if forked else table
    return table, unconverged(np.array([shortfalls[t] for t in counted.tolist()]))
