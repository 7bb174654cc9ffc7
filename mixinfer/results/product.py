"""The product of independent experiments' likelihoods."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mixinfer.results.table import Table
from mixinfer.results.tabulation import DEPTH, Request, axis_for, tabulate
from mixinfer.support.validation import Array

Factor = tuple[Table, Callable[[float, tuple[float, ...]], Table] | None]


def multiply(factors: Sequence[Factor], depth: float, reach: tuple[float, ...]) -> Table:
    """Tabulate the sum of log L. Factors that can be recomputed are, if the product lies far in their tails."""
    tables = [table for table, _ in factors]
    grid = np.concatenate([table.knots for table in tables])
    bounds = max(table.bounds[0] for table in tables), min(table.bounds[1] for table in tables)
    if not bounds[0] < bounds[1]:
        raise ValueError("The curves have no range of the signal in common.")
    grid = np.unique(np.clip(grid, *bounds))
    tension = sum(table.values.max() for table in tables) - np.sum([table(grid)[0] for table in tables], axis=0).max()
    if tension > 5 or depth > DEPTH or reach:
        deeper = depth + tension + 5
        tables = [recompute(deeper, reach) if recompute else table for table, recompute in factors]

    def evaluate(t: Array) -> tuple[Array, Array]:
        errors = sum(np.interp(t, table.nodes, table.errors[0]) for table in tables)
        return np.sum([table(t) for table in tables], axis=0), np.atleast_2d(errors)

    known = [table.knots[table.covers(table.knots)] for table in tables]
    span = max(knots[0] for knots in known), min(knots[-1] for knots in known)
    gaps = (
        min(bounds[0] - table.axis.low_pole for table in tables) if math.isfinite(bounds[0]) else math.inf,
        min(table.axis.high_pole - bounds[1] for table in tables) if math.isfinite(bounds[1]) else math.inf,
    )
    if span[0] < span[1]:
        product = tabulate(evaluate, axis_for(bounds, gaps, span), span, span, Request(1e-4, depth, reach), 60)
        cut_short = np.array(span) != bounds
        ends = product.depths()[0, [0, -1]]
        # A likelihood that levels off is cut short by any table, and loses nothing by it.
        if not (cut_short & (ends < 15) & (product.end_slopes[0] != 0)).any():
            return replace(product, bounds=bounds, growth=min(table.growth for table in tables))
    raise ValueError(
        "These curves disagree so much that their product lies past the end of a saved table. "
        "Check that they measure the same signal; if so, compute them again with a larger depth=."
    )
