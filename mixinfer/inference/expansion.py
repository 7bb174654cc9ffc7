"""The joint density to second order, from which modes and Gaussian proposals follow."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from mixinfer.likelihood.density import blocks, prior_terms
from mixinfer.likelihood.model import Likelihood
from mixinfer.likelihood.reach import Reach
from mixinfer.support.validation import Array

# From cases, and standard normals of shape (rows, points), to steps from the mode of shape (rows, cases, points).
Spread = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Expansion:
    """The cases are on the first axis. The precision is Fisher's information plus the priors' curvature."""

    rates: Array  # (cases, bins)
    slopes: Array  # (cases, rows, bins): dλ/dv over √λ
    stiffness: Array  # (cases, rows): the part of the precision that is diagonal
    gradient: Array  # (cases, rows)

    def update(self, cases: Array, newer: Expansion) -> None:
        for each in fields(Expansion):
            getattr(self, each.name)[cases] = getattr(newer, each.name)

    def dense(self) -> Expansion:
        """The same, with a slope for each row in each bin."""
        return self

    def precision(self) -> Array:
        return _gram(self.slopes, self.stiffness)

    def coupling(self, per_bin: Array) -> Array:
        """Each row's slopes times `per_bin`, summed over the bins."""
        return (self.slopes @ per_bin[:, :, None])[:, :, 0]

    def solve(self, vectors: Array) -> Array:
        """The inverse precision times vectors of shape (cases, rows, any)."""
        return np.linalg.solve(self.precision(), vectors)

    def gaussians(self) -> tuple[Spread, Array]:
        """Each case's Gaussian as a map of standard normals, and its log volume."""
        return _gaussians(self.precision())


@dataclass(frozen=True)
class BinwiseExpansion(Expansion):
    """Most rows move one bin only, and `slopes` has an entry for each column of `reach` in place of each row.

    Those rows are eliminated bin by bin, where they only add to the noise. So the cost follows the number of bins,
    and not its cube.
    """

    reach: Reach

    def dense(self) -> Expansion:
        slopes = np.zeros((len(self.rates), self.reach.size + 1, self.rates.shape[1]))
        slopes[:, self.reach.owners, np.arange(slopes.shape[2])] = self.slopes
        return Expansion(self.rates, slopes[:, :-1], self.stiffness, self.gradient)

    def precision(self) -> Array:
        return self.dense().precision()

    def coupling(self, per_bin: Array) -> Array:
        return self.reach.by_row((self.slopes * per_bin[:, None]).T).T

    def _eliminated(self) -> tuple[Array, Array, Array, Array, Array]:
        """The wide rows' slopes and precision; the others' widths and slopes in those units; each bin's noise."""
        wide, own = np.split(self.slopes, [len(self.reach.wide)], axis=1)
        widths = self.reach.by_layer(self.stiffness.T**-0.5).transpose(2, 0, 1)
        noise = 1 + ((own * widths) ** 2).sum(axis=1)
        precision = _gram(wide / np.sqrt(noise)[:, None], self.stiffness[:, self.reach.wide])
        return wide, precision, widths[..., None], (own * widths)[..., None], noise[..., None]

    def solve(self, vectors: Array) -> Array:
        wide, precision, widths, own, noise = self._eliminated()
        scaled = self.reach.by_layer(vectors.swapaxes(0, 1)).transpose(2, 0, 1, 3) * widths
        push = (own * scaled).sum(axis=1)
        first = np.linalg.solve(precision, vectors[:, self.reach.wide] - wide @ (push / noise))
        rest = widths * (scaled - own * ((wide.mT @ first + push) / noise)[:, None])
        return self.reach.joined(first.swapaxes(0, 1), rest.transpose(1, 2, 0, 3)).swapaxes(0, 1)

    def gaussians(self) -> tuple[Spread, Array]:
        wide, precision, widths, own, noise = self._eliminated()
        spread_wide, log_volumes = _gaussians(precision)

        def spread(cases: Array, z: Array) -> Array:
            first, layers = spread_wide(cases, z[self.reach.wide]), self.reach.by_layer(z)
            pull = wide[cases].mT @ first.swapaxes(0, 1) / noise[cases]
            pull += (own[cases] * layers).sum(axis=1) / (noise[cases] + np.sqrt(noise[cases]))
            rest = widths[cases] * (layers - own[cases] * pull[:, None])
            return self.reach.joined(first, rest.transpose(1, 2, 0, 3))

        narrow = np.delete(self.stiffness, self.reach.wide, axis=1)
        return spread, log_volumes - (np.log(narrow).sum(axis=1) + np.log(noise).sum(axis=(1, 2))) / 2


def _gram(slopes: Array, diagonal: Array) -> Array:
    matrix = slopes @ slopes.mT
    np.einsum("cii->ci", matrix)[...] += diagonal
    return matrix


def _gaussians(precision: Array) -> tuple[Spread, Array]:
    roots = np.linalg.cholesky(precision)
    maps = np.linalg.inv(roots).transpose(2, 0, 1)

    def spread(cases: Array, z: Array) -> Array:
        return (maps[:, cases].reshape(len(z) * len(cases), len(z)) @ z).reshape(len(z), len(cases), z.shape[1])

    return spread, -np.log(np.einsum("cii->ci", roots)).sum(axis=1)


def expand(model: Likelihood, counts: Array, t: Array, v: Array, *, profile: bool = False) -> Expansion:
    """Central differences, so that the rates' formula is all that a modifier needs."""
    (size, cases), reach = v.shape, model.reach
    columns, step = len(reach.owners), 1e-3 * np.minimum(model.space.width, v - model.space.lowest)
    with np.errstate(all="ignore"):
        x, prior = (
            terms.reshape(size, 3, cases)
            for terms in prior_terms(model, np.concatenate([v, v + step, v - step], axis=1), profile)
        )
        rates = np.empty((len(model.bins), 2 * columns + 1, cases))
        rows, events = np.arange(size), counts.sum(axis=1)
        for block in blocks(cases, 2 * columns * max(size, len(rates))):
            points = np.repeat(x[:, :1, block], 2 * columns + 1, axis=1)
            points[rows, 1 + reach.columns] = x[:, 1, block]
            points[rows, 1 + columns + reach.columns] = x[:, 2, block]
            t_each, events_each = (np.tile(each[block], 2 * columns + 1) for each in (t, events))
            found = model.rates(np, t_each, points.reshape(size, len(t_each)), events_each)
            rates[:, :, block] = found.reshape(len(rates), 2 * columns + 1, -1)
        centre = np.maximum(rates[:, 0], 1e-100)
        up, down = rates[:, 1 : columns + 1] - rates[:, :1], rates[:, :1] - rates[:, columns + 1 :]
        slopes = (up + down) / (2 * reach.by_column(step))
        excess = (counts.T / centre - 1)[:, None]
        gradient = reach.by_row(excess * slopes) + (prior[:, 1] - prior[:, 2]) / (2 * step)
        slopes /= np.sqrt(centre)[:, None]
        curvature = (2 * prior[:, 0] - prior[:, 1] - prior[:, 2]) / step**2
        curvature = np.fmax(curvature, (1e-6 if profile else 1e-2) / model.space.width**2)
        # Fisher's information lacks Σ (λ − n) · ∂²log λ. Its diagonal is free, and matters in tense fits.
        misfit = reach.by_row(excess * slopes**2) - reach.by_row(excess * (up - down)) / step**2
        stiffness = curvature + np.fmax(misfit, -0.7 * curvature)
    parts = centre.T, np.ascontiguousarray(slopes.T), stiffness.T, gradient.T
    return BinwiseExpansion(*parts, reach) if columns < size else Expansion(*parts)
