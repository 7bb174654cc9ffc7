"""The curves of many experiments at once, each to a stated tolerance."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mixinfer.inference.direct import curve as direct
from mixinfer.inference.efficiency import with_efficiency_last
from mixinfer.inference.effort import Effort, TooHard, direct_budget
from mixinfer.inference.routes import Job
from mixinfer.likelihood import Likelihood
from mixinfer.results.table import ZERO_DEPTH, Table
from mixinfer.results.tabulation import Request
from mixinfer.support.validation import Array, warned

DEEPEST = 1000.0  # below the peak in log L; curves are not extended further to keep the tolerance

# The values of the signal that matter in a table, with shape (values,) or (experiments, values).
Where = Callable[[Table], Array]


@dataclass(frozen=True, eq=False)
class Piece:
    """The curves of the experiments `rows`, which are accurate to `depth` below their peaks."""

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

    core: Likelihood
    tolerance: float
    method: str
    seed: int

    def fit(self, counts: Array, rows: Array, depth: float, reach: tuple[float, ...] = ()) -> list[Piece]:
        """All experiments together; then, each on nodes of its own, any that miss the tolerance."""
        seed = self.seed + int(rows[0])  # fresh points for each batch, so that their errors average out
        job = Job(self.core, counts.sum(axis=0), self.tolerance, seed, False)  # refuses impossible counts
        distinct, which = np.unique(counts, axis=0, return_inverse=True)
        pieces, missed = [], np.ones(len(distinct), dtype=bool)
        if self.method == "direct" or not self.core.large:
            with suppress(TooHard):
                table = self._together(distinct, Request(self.tolerance, depth, reach), seed)
                missed = ~(table.error(depth) <= self.tolerance)
                pieces = [Piece(rows, _select(table, which), depth).only(~missed[which])]
        ladder = None  # each experiment's chains start from those of the one before
        for index in np.flatnonzero(missed):
            outcome = replace(job, counts=distinct[index], seed=seed + int(index)).run(
                self.method, depth, reach, ladder
            )
            same, ladder = rows[which == index], outcome.ladder or ladder
            pieces.append(Piece(same, _select(outcome.table, np.zeros_like(same)), depth))
        return [piece for piece in pieces if len(piece.rows)]

    def _together(self, counts: Array, request: Request, seed: int) -> Table:
        budget = math.inf if self.method == "direct" else direct_budget(self.core) * (1 + len(counts) / 4)
        effort = Effort(self.tolerance, seed, budget=budget)
        return with_efficiency_last(lambda model, own: direct.integrate(model, counts, own, effort), self.core, request)

    def deepened(self, piece: Piece, counts: Array, where: Where) -> list[Piece]:
        """The same experiments, tabulated again where that is needed for the values that matter."""
        need = Need.of(piece, where)
        if not need.short.any():
            return [piece]
        depth = max(piece.depth, 1.2 * need.depths[need.depths <= DEEPEST].max(initial=0) + 2)
        done = [] if need.short.all() else [piece.only(~need.short)]
        for deeper in self.fit(counts[need.short], piece.rows[need.short], depth, need.reach):
            if not deeper.table.covers(np.array(need.reach)).all():
                raise ValueError(f"The likelihood could not be computed as far out as {need.reach[1]:g}.")
            done += self.deepened(deeper, counts[np.searchsorted(piece.rows, deeper.rows)], where)
        return done


@dataclass(frozen=True)
class Need:
    """What a piece lacks: the `depths` of the values that matter, and which experiments fall `short`."""

    depths: Array
    short: Array
    reach: tuple[float, float]

    @classmethod
    def of(cls, piece: Piece, where: Where) -> Need:
        table = piece.fresh()
        values = where(table)
        heights = table(values) if values.ndim == 1 else np.einsum("iik->ik", table(values))
        depths = table.values.max(axis=1, keepdims=True) - heights
        depths[np.isinf(depths) | (depths <= np.where(values == 0, ZERO_DEPTH, 0)) | (depths <= piece.depth)] = 0
        short = ((depths > 0) & (depths <= DEEPEST)) | ~table.covers(values)
        return cls(depths, short.any(axis=1), (values.min(), values.max()))


def warn_of_errors(pieces: Sequence[Piece], tolerance: float) -> None:
    errors = np.concatenate([piece.errors for piece in pieces])
    missed = np.count_nonzero(~(errors <= tolerance))
    if missed:
        warned(
            [
                f"In {missed} of {len(errors)} experiments the error in log L is above the tolerance of "
                f"{tolerance:g}; the largest is {errors.max():.2g}."
            ]
        )


def warn_of_depth(needs: Iterable[Need]) -> None:
    if any(need.depths.any() for need in needs):
        warned(
            [
                f"Some of these values lie more than {DEEPEST:,.0f} below the peak in log L, where the error can "
                "exceed the tolerance."
            ]
        )
