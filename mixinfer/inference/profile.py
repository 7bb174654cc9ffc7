"""The profile likelihood, which maximizes where the marginal one integrates."""

from dataclasses import replace

import numpy as np

from mixinfer.inference.branches import best_modes, one_sided
from mixinfer.inference.direct.curve import layout, without_nuisances
from mixinfer.inference.modes import locate
from mixinfer.likelihood import Likelihood
from mixinfer.results.table import Table
from mixinfer.results.tabulation import Request, tabulate
from mixinfer.support.validation import Array


def profile(model: Likelihood, counts: Array, request: Request) -> Table:
    """Tabulate it for one experiment."""
    location, two_modes = locate(model, counts[None]), one_sided(model, counts)
    found_at, found = location.peak, location.modes

    def evaluate(t: Array) -> tuple[Array, Array]:
        nonlocal found_at, found
        start = found[:, np.abs(t[:, None] - found_at).argmin(axis=1)]
        modes, heights = best_modes(model, counts, t, start, two_modes, profile=True)
        found_at, found = np.append(found_at, t), np.hstack([found, modes])
        return heights[None], np.full((1, len(t)), 1e-3)

    axis, span = layout(model, counts[None], location, request.depth)
    chosen = evaluate if model.space.size else without_nuisances(model, counts[None])
    table = tabulate(
        chosen, axis, model.bounds, span, replace(request, tolerance=request.tolerance / 3) if two_modes else request
    )
    # Where the other mode takes over there is a kink, whose error the interpolation understates.
    return replace(table, errors=3 * table.errors) if two_modes else table
