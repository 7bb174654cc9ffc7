"""The curves of many experiments at once, each to a stated tolerance."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mixinfer.checks import Array
from mixinfer.curves.curve import Curve
from mixinfer.curves.record import Record
from mixinfer.curves.table import Table
from mixinfer.curves.tabulation import DEPTH, Request
from mixinfer.integration import direct
from mixinfer.integration.importance import Effort
from mixinfer.integration.routes import Job, choose_route
from mixinfer.rates import RateModel

FIRST_POINTS, BATCH_POINTS = 64, 4096
DEEPEST = 1e4

# From a table to the values of the signal that matter: (values,) for all its experiments, or (experiments, values).
Where = Callable[[Table], Array]


@dataclass(frozen=True, eq=False)
class Piece:
    """The curves of the experiments `rows`, which are accurate at 0 and to `depth` below their peaks."""

    rows: Array
    table: Table
    depth: float

    @property
    def errors(self) -> Array:
        return self.table.error(self.depth)

    def fresh(self) -> Table:
        """A copy to compute with: a table keeps its interpolants, which are several times its own size."""
        return replace(self.table)

    def only(self, kept: Array) -> Piece:
        return replace(self, rows=self.rows[kept], table=_select(self.table, kept))


def _select(table: Table, rows: Array) -> Table:
    return replace(table, values=table.values[rows], errors=table.errors[rows])


@dataclass(frozen=True, eq=False)
class Fitter:
    """How one model's experiments are integrated."""

    core: RateModel
    tolerance: float
    method: str
    seed: int

    def fit(self, counts: Array, rows: Array, depth: float, reach: tuple[float, ...] = ()) -> list[Piece]:
        """All experiments together; then, one by one and with more effort, any that miss the tolerance."""
        seed = self.seed + int(rows[0])  # fresh points for each batch, so that their errors average out
        job = Job(self.core, counts.sum(axis=0), self.tolerance, seed, False)  # refuses impossible counts
        distinct, which = np.unique(counts, axis=0, return_inverse=True)
        effort = Effort(seed, self.tolerance, FIRST_POINTS, BATCH_POINTS, BATCH_POINTS)
        table = direct.integrate(self.core, distinct, Request(self.tolerance, depth, reach), effort)
        missed = ~(table.error(depth) <= self.tolerance)
        pieces = [Piece(rows, _select(table, which), depth).only(~missed[which])]
        for index in np.flatnonzero(missed):
            single = self._alone(replace(job, counts=distinct[index]), depth, reach)
            same = rows[which == index]
            pieces.append(Piece(same, _select(single, np.zeros_like(same)), depth))
        return [piece for piece in pieces if len(piece.rows)]

    def _alone(self, job: Job, depth: float, reach: tuple[float, ...]) -> Table:
        table = job.tabulate("direct", depth, reach)
        if self.method == "auto" and not table.error(depth)[0] <= self.tolerance:
            return job.tabulate("pymc", depth, reach)
        return table

    def deepened(self, piece: Piece, counts: Array, where: Where) -> list[Piece]:
        """The same experiments, tabulated again where the values that matter lie beyond what is accurate."""
        depths, reach = shortfall(piece, where)
        short = depths > 0
        if not short.any():
            return [piece]
        if depths.max() > DEEPEST:
            raise ValueError(
                f"Between {reach[0]:g} and {reach[1]:g}, log L falls more than {DEEPEST:,.0f} below its peak, "
                "which is too far out to compute. Ask about values nearer the true signal."
            )
        done = [] if short.all() else [piece.only(~short)]
        for deeper in self.fit(counts[short], piece.rows[short], 1.2 * depths.max() + 2, reach):
            done += self.deepened(deeper, counts[np.searchsorted(piece.rows, deeper.rows)], where)
        return done


def shortfall(piece: Piece, where: Where) -> tuple[Array, tuple[float, float]]:
    """The depth that each experiment needs, or 0 if it has enough; and the range of the values that matter."""
    table = piece.fresh()
    values = where(table)
    heights = table(values) if values.ndim == 1 else np.einsum("iik->ik", table(values))
    depths = table.values.max(axis=1, keepdims=True) - heights
    depths = np.where((values == 0) | np.isinf(depths), 0, depths)
    short = (depths > piece.depth) | ~table.covers(values)
    return np.where(short, np.maximum(depths, piece.depth), 0).max(axis=1), (values.min(), values.max())


def warn_of_errors(pieces: Sequence[Piece], tolerance: float) -> None:
    errors = np.concatenate([piece.errors for piece in pieces])
    missed = np.count_nonzero(~(errors <= tolerance))
    if missed:
        warnings.warn(
            f"In {missed} of {len(errors)} experiments the error in log L is above the tolerance of "
            f"{tolerance:g}; the largest is {errors.max():.2g}.",
            RuntimeWarning,
            stacklevel=4,
        )


def single_curve(
    core: RateModel, counts: Array, record: Record, method: str = "auto", seed: int = 0
) -> Curve:
    """One experiment's curve, to the accuracy of ``marginal_likelihood``."""
    job = Job(core, counts, None, seed, False)
    ran, table, notes = choose_route(job, method, DEPTH)
    return Curve(table, replace(record, method=ran).noting(notes), partial(job.tabulate, ran))
