"""Finding the parameters that can have two modes. A search or a chain finds one and misses the other.

A one-sided variation moves the rates the same way at −1σ and at +1σ, so the data cannot tell its signs apart. A
variation that removes a whole sample has a second mode in which it does. And a prior can have several peaks.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mixinfer.inference.expansion import expand
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import Cases
from mixinfer.support.validation import Array

VISIBLE = 0.25  # the depth in log density of a dip that one Gaussian no longer covers
BENT = 1.0  # sds of the counts, by which a variation must leave a straight line between ±2σ to be looked into
NEGLIGIBLE = 8.0  # below the mode in log density
# In the prior's sds; closest where dips lie.
SCAN = np.array([-4.0, -3, -2.25, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2.25, 3, 4])
DOWN, ZERO, UP = 4, 6, 8  # where SCAN holds −1, 0 and 1


@dataclass(frozen=True)
class Fork:
    """A parameter whose density can dip at the values `dips`, by about `depth`.

    For a one-sided variation, `ratio` is the size of its effect at +1σ over that at −1σ.
    """

    name: str
    dips: tuple[float, ...]
    depth: float
    ratio: float | None = None

    def sides(self, model: Likelihood) -> list[tuple[float, float]]:
        lower, upper = model.values.domain[:, model.slices[self.name].start, 0]
        return list(itertools.pairwise([lower, *self.dips, upper]))


def deepest(forks: Iterable[Iterable[Fork]]) -> list[Fork]:
    """Of several cases' forks, the deepest of each parameter; the deepest of all comes first."""
    ordered = sorted(itertools.chain(*forks), key=lambda each: -each.depth)
    return [
        next(each for each in ordered if each.name == name) for name in dict.fromkeys(each.name for each in ordered)
    ]


def variations(model: Likelihood) -> list[str]:
    """The parameters that have two signs."""
    return [
        each.name
        for each in model.parameters
        if each.labels is None
        and each.domain[0] < 0 < each.domain[1]
        and not (each.prior.is_free or each.prior.dips)
        and abs(each.prior.mean) < 5 * each.prior.sd  # 0 is within its prior's reach
    ]


def mirrored(model: Likelihood, x: Array) -> list[Array]:
    """Variations that are each slightly one-sided can together make a second mode, on their other sides."""
    signed = np.isin(model.rows, variations(model))[:, None]
    return [np.where(signed, -x, x)] if signed.sum() > 1 else []


def find_forks(cases: Cases, v: Array) -> list[list[Fork]]:
    """Those of each case, near its point in `v`."""
    model, peaked = cases.model, []
    for each in model.parameters:
        if dips := tuple(dip for dip in each.prior.dips if each.domain[0] < dip < each.domain[1]):
            peaked.append(Fork(each.name, dips, math.inf))
    found, names = [list(peaked) for _ in range(len(cases))], np.array(variations(model))
    if not len(names):
        return found
    rows, x = np.array([model.slices[name].start for name in names]), cases.space.values(v)
    for case in range(len(cases)):
        one = cases[[case]]
        down, middle, up = np.moveaxis(_rates(one, x[:, [case]], rows, np.array([-2.0, 0, 2])), 2, 0)
        noise = np.sqrt(np.maximum(middle, one.data.counts.T) + 1)
        if (bent := (((down + up - 2 * middle) / noise) ** 2).sum(axis=0) > BENT**2).any():
            found[case] += _scanned(one, v[:, [case]], rows[bent])
    return found


def _rates(case: Cases, x: Array, rows: Array, values: Array) -> Array:
    """Shape (bins, rows, values): with one row at a time moved."""
    points = np.repeat(x, len(rows) * len(values), axis=1)
    points[np.repeat(rows, len(values)), np.arange(points.shape[1])] = np.tile(values, len(rows))
    with np.errstate(all="ignore"):
        rates = case.model.rates(np, case.t, points, case.data.counts.sum())
    return np.nan_to_num(rates).clip(0, 1e30).reshape(-1, len(rows), len(values))


def _scanned(case: Cases, v: Array, rows: Array) -> list[Fork]:
    """The density along each row, with the other parameters integrated out as if they acted linearly."""
    model, x, local = case.model, case.space.values(v), expand(case, v)
    # In square roots, a count's noise is 1 whatever its rate.
    moved = 2 * np.sqrt(_rates(case, x, rows, SCAN) + 0.25) - 2 * np.sqrt(local.rates[0] + 0.25)[:, None, None]
    down, up = (moved[..., side] - moved[..., ZERO] for side in (DOWN, UP))
    changes = np.concatenate([moved, down[..., None], up[..., None]], axis=2)
    # One-sided variations cannot stand in for each other, since neither has a slope that holds on both sides.
    precision = local.precision.holding(np.isin(np.arange(len(v)), rows[(down * up).sum(axis=0) > 0]))
    forces = precision.coupling(changes.reshape(1, len(changes), -1))
    solved = precision.solve(np.concatenate([forces, (np.arange(len(v))[:, None] == rows)[None]], axis=2))[0]
    own, forces = np.arange(len(rows)), forces.reshape(len(v), len(rows), -1)
    variances, solved = solved[rows, own - len(rows)], solved[:, : -len(rows)].reshape(forces.shape)

    def noise_product(first: Array | slice | int, second: Array | slice | int) -> Array:
        """Of two changes, by the inverse noise of the counts and of all parameters but the row's own."""
        plain = (changes[..., first] * changes[..., second]).sum(axis=0) - (
            forces[..., first] * solved[..., second]
        ).sum(axis=0)
        return (plain.T + (solved[rows, own, first] * solved[rows, own, second]).T / variances).T

    pulls = 2 * (np.sqrt(case.data.counts[0] + 0.25) - np.sqrt(local.rates[0] + 0.25))
    likelihoods = np.tensordot(pulls, moved, 1) - noise_product(slice(len(SCAN)), slice(len(SCAN))) / 2
    likeness, ratios = noise_product(-2, -1), np.sqrt(((up**2).sum(axis=0) + 1) / ((down**2).sum(axis=0) + 1))
    priors, forks = {each.name: each for each in model.parameters}, []
    for k, row in enumerate(rows):
        parameter = priors[model.rows[row]]
        if likeness[k] > VISIBLE:
            # Data that pull the variation far from 0 make the dip there deeper.
            drop = np.diff(parameter.prior.logpdf(np.array([0.0, x[row, 0]])))[0] - likelihoods[k, ZERO]
            forks.append(Fork(parameter.name, (0.0,), float(max(likeness[k], drop)), float(ratios[k])))
            continue
        # The mode joins the scan. A point right beside it would show only rounding.
        inside = (parameter.domain[0] < SCAN) & (parameter.domain[1] > SCAN) & (np.abs(SCAN - x[row]) > 0.1)
        values = np.append(SCAN[inside], x[row])
        heights = np.append(likelihoods[k, inside], 0) + parameter.prior.logpdf(values) - parameter.prior.logpdf(x[row])
        if dip := _dip(values[np.argsort(values)], heights[np.argsort(values)]):
            forks.append(Fork(parameter.name, dip[:1], dip[1]))
    return forks


def _dip(values: Array, heights: Array) -> tuple[float, float] | None:
    """The place and the depth of the deepest dip between two peaks that both matter."""
    rims = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
    depths = np.where(rims > min(heights.max(), 0) - NEGLIGIBLE, rims - heights, 0)
    return (float(values[depths.argmax()]), float(depths.max())) if depths.max() > 0 else None
