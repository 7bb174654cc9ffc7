"""The inverse covariance of the parameters: a diagonal, plus a product of slopes for each bin.

The cases are on the first axis of every array.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixinfer.likelihood.density import blocks
from mixinfer.likelihood.reach import Reach
from mixinfer.support.validation import Array

# From cases, and standard normals of shape (rows, points), to steps from the mode of shape (rows, cases, points).
Spread = Callable[[Array, Array], Array]
CACHES_OF_MATRICES = 16  # so many blocks, about 3 MB, of matrices at once; all cases would grow as the rows squared
RIGID = 1e30  # a stiffness that holds a row in place


@dataclass(frozen=True)
class Precision:
    """diag(stiffness) + slopes @ slopesᵀ."""

    slopes: Array  # (cases, rows, bins)
    stiffness: Array  # (cases, rows)

    def arrays(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def __getitem__(self, cases: Array | slice | list[int]) -> Precision:
        return replace(self, **{name: value[cases] for name, value in self.arrays().items()})

    def holding(self, rows: Array) -> Precision:
        """With the rows of this mask held in place."""
        return replace(self, stiffness=np.where(rows, RIGID, self.stiffness))

    def dense(self) -> Precision:
        """The same, with a slope for each row in each bin."""
        return self

    def matrix(self) -> Array:
        return _gram(self.dense().slopes, self.stiffness)

    def coupling(self, per_bin: Array) -> Array:
        """The slopes times vectors of shape (cases, bins, any)."""
        return self.slopes @ per_bin

    def solve(self, vectors: Array) -> Array:
        """The covariance times vectors of shape (cases, rows, any)."""
        parts = list(blocks(min(len(vectors), len(self.stiffness)), self.stiffness.shape[1] ** 2 // CACHES_OF_MATRICES))
        if len(parts) == 1:
            return _solve(self.matrix(), vectors)
        return np.concatenate([_solve(self[part].matrix(), vectors[part]) for part in parts])

    def gaussians(self) -> tuple[Spread, Array]:
        """Each case's Gaussian as a map of standard normals, and its log volume."""
        return _gaussians(self.matrix())


@dataclass(frozen=True)
class BinwisePrecision(Precision):
    """Most rows move one bin only, and `slopes` has an entry for each column of `reach` in place of each row.

    Those rows are eliminated bin by bin, where they only add to the noise. So the cost follows the number of bins,
    and not its cube.
    """

    reach: Reach

    def dense(self) -> Precision:
        slopes = np.zeros((len(self.slopes), self.reach.size + 1, self.slopes.shape[2]))
        slopes[:, self.reach.owners, np.arange(slopes.shape[2])] = self.slopes
        return Precision(slopes[:, :-1], self.stiffness)

    def coupling(self, per_bin: Array) -> Array:
        wide, own = np.split(self.slopes, [len(self.reach.wide)], axis=1)
        layers = (own[..., None] * per_bin[:, None]).transpose(1, 2, 0, 3)
        return self.reach.joined((wide @ per_bin).swapaxes(0, 1), layers).swapaxes(0, 1)

    def eliminated(self) -> tuple[Array, Array, Array, Array]:
        """The wide rows' slopes; the others' widths, and their slopes in those units; and each bin's noise."""
        wide, own = np.split(self.slopes, [len(self.reach.wide)], axis=1)
        widths = self.reach.by_layer(self.stiffness.T**-0.5).transpose(2, 0, 1)
        return wide, widths[..., None], (own * widths)[..., None], 1 + ((own * widths) ** 2).sum(axis=1)[..., None]

    def _of_wide_rows(self, wide: Array, noise: Array) -> Array:
        return _gram(wide / np.sqrt(noise.mT), self.stiffness[:, self.reach.wide])

    def solve(self, vectors: Array) -> Array:
        wide, widths, own, noise = self.eliminated()
        scaled = self.reach.by_layer(vectors.swapaxes(0, 1)).transpose(2, 0, 1, 3) * widths
        push = (own * scaled).sum(axis=1)
        first = _solve(self._of_wide_rows(wide, noise), vectors[:, self.reach.wide] - wide @ (push / noise))
        rest = widths * (scaled - own * ((wide.mT @ first + push) / noise)[:, None])
        return self.reach.joined(first.swapaxes(0, 1), rest.transpose(1, 2, 0, 3)).swapaxes(0, 1)

    def gaussians(self) -> tuple[Spread, Array]:
        wide, widths, own, noise = self.eliminated()
        spread_wide, log_volumes = _gaussians(self._of_wide_rows(wide, noise))

        def spread(cases: Array, z: Array) -> Array:
            first, layers = spread_wide(cases, z[self.reach.wide]), self.reach.by_layer(z)
            pull = wide[cases].mT @ first.swapaxes(0, 1) / noise[cases]
            pull += (own[cases] * layers).sum(axis=1) / (noise[cases] + np.sqrt(noise[cases]))
            rest = widths[cases] * (layers - own[cases] * pull[:, None])
            return self.reach.joined(first, rest.transpose(1, 2, 0, 3))

        narrow = np.delete(self.stiffness, self.reach.wide, axis=1)
        return spread, log_volumes - (np.log(narrow).sum(axis=1) + np.log(noise).sum(axis=(1, 2))) / 2


@dataclass(frozen=True)
class NormalizedPrecision(BinwisePrecision):
    """The slopes are those with the totals held. What the totals add has low rank, so Woodbury's identity serves."""

    shifts: Array  # (cases, rows, totals): how the rows move the normalizing factors
    responses: Array  # (cases, totals, bins): how those move the rates

    @property
    def _binwise(self) -> BinwisePrecision:
        return BinwisePrecision(self.slopes, self.stiffness, self.reach)

    def dense(self) -> Precision:
        return Precision(self._binwise.dense().slopes + self.shifts @ self.responses, self.stiffness)

    def coupling(self, per_bin: Array) -> Array:
        return self._binwise.coupling(per_bin) + self.shifts @ (self.responses @ per_bin)

    def _update(self) -> tuple[Array, Array, Array]:
        """V and C of the added V C Vᵀ, and the binwise covariance times V."""
        added = np.concatenate([self.shifts, self._binwise.coupling(self.responses.mT)], axis=2)
        gram = self.responses @ self.responses.mT
        unit = np.broadcast_to(np.eye(gram.shape[1]), gram.shape)
        return added, np.block([[gram, unit], [unit, 0 * unit]]), self._binwise.solve(added)

    def solve(self, vectors: Array) -> Array:
        added, core, solved = self._update()
        inner = np.eye(core.shape[1]) + core @ added.mT @ solved
        return self._binwise.solve(vectors) - solved @ np.linalg.solve(inner, core @ (solved.mT @ vectors))

    def correction(self) -> tuple[Array, Array, Array]:
        """A, B and a log volume, so that step + A Bᵀ step has this covariance if step has the binwise one."""
        added, core, solved = self._update()
        gram = added.mT @ solved
        lengths = np.sqrt(np.einsum("cii->ci", gram) + 1e-300)[..., None]
        values, vectors = np.linalg.eigh(gram / lengths / lengths.mT)
        values = np.maximum(values, 1e-12)[:, None]
        root, inverse = lengths * vectors * values**0.5, vectors * values**-0.5 / lengths
        gains, axes = np.linalg.eigh(np.eye(core.shape[1]) + root.mT @ core @ root)
        gains = np.maximum(gains, 1e-8)
        return (
            solved @ inverse @ axes * (gains[:, None] ** -0.5 - 1),
            added @ inverse @ axes,
            -np.log(gains).sum(axis=1) / 2,
        )

    def gaussians(self) -> tuple[Spread, Array]:
        (binwise, log_volumes), (left, right, log_change) = self._binwise.gaussians(), self.correction()

        def spread(cases: Array, z: Array) -> Array:
            steps = binwise(cases, z)
            return steps + (left[cases] @ (right[cases].mT @ steps.swapaxes(0, 1))).swapaxes(0, 1)

        return spread, log_volumes + log_change


def finite(values: Array, **stand_ins: Any) -> Array:
    """`np.nan_to_num`, at a fraction of its cost where there is nothing to replace."""
    return values if np.isfinite(values).all() else np.nan_to_num(values, **stand_ins)


def _gram(slopes: Array, diagonal: Array) -> Array:
    matrix = slopes @ slopes.mT
    # The margin keeps it positive through rounding, where the data pin some directions and not others.
    np.einsum("cii->ci", matrix)[...] *= 1 + 1e-14
    np.einsum("cii->ci", matrix)[...] += diagonal
    return matrix


def _solve(matrix: Array, vectors: Array) -> Array:
    """With the diagonal scaled to 1, or pivoting would mix a rigid row into the others."""
    scales = np.einsum("cii->ci", matrix)[..., None] ** -0.5
    return scales * np.linalg.solve(matrix * scales * scales.mT, vectors * scales)


def _gaussians(precision: Array) -> tuple[Spread, Array]:
    roots = np.linalg.cholesky(precision)
    maps = np.linalg.inv(roots).transpose(2, 0, 1)

    def spread(cases: Array, z: Array) -> Array:
        return (maps[:, cases].reshape(len(z) * len(cases), len(z)) @ z).reshape(len(z), len(cases), z.shape[1])

    return spread, -np.log(np.einsum("cii->ci", roots)).sum(axis=1)
