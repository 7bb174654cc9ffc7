"""Moves that carry a chain between two modes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from mixinfer.inference.branches import other_sides
from mixinfer.inference.forks import NEGLIGIBLE, Fork
from mixinfer.inference.modes import Modes
from mixinfer.inference.precision import Precision
from mixinfer.inference.sampler.kernel import Flips
from mixinfer.likelihood.density import Cases
from mixinfer.support.validation import Array

DEEP = 1.5  # chains cross the shallower dip of a one-sided variation by themselves
GATE = 0.25  # its width; a sharper one would limit the step size
SEPARATE = 2.0  # posterior sds from the dip, beyond which a one-sided mode is a peak of its own


def find_flips(case: Cases, mode: Modes, forks: Sequence[Fork]) -> tuple[Flips, Array, bool]:
    """The flips, roughly the chance of being in each, and whether a third mode had to be left out."""
    forks, space, v = [each for each in forks if each.ratio is None or each.depth > DEEP], case.space, mode.v[:, 0]
    rows = np.array([case.model.slices[each.name].start for each in forks], dtype=int)
    (ratios, dips, gates, chances), shifts, missed = np.zeros((4, len(forks))), np.zeros((len(forks), len(v))), False
    if forks:
        _, which, others = other_sides(case, mode.v, forks, 0.05, holding=True)
        x, other_x = space.values(mode.v), space.values(others.v)
    for number, (fork, row) in enumerate(zip(forks, rows, strict=True)):
        best, *rest = np.flatnonzero(which == number)[np.argsort(-others.heights[which == number])]
        missed |= bool((others.heights[rest] > mode.heights[0] - NEGLIGIBLE).any())
        at_dip = x.copy()
        at_dip[row] = min(fork.dips, key=lambda dip: abs(dip - (x[row, 0] + other_x[row, best]) / 2))
        dips[number] = dip = space.coordinates(at_dip)[row, 0]
        side, there = 1.0 if x[row, 0] >= at_dip[row, 0] else -1.0, others.v[:, best]
        gates[number] = side / (GATE * space.width[row, 0])
        sd, other_sd = _sd(mode.local.precision, rows, row), _sd(others.local.precision[[best]], rows, row)
        chances[number] = expit(others.heights[best] - mode.heights[0] + np.log(other_sd / sd))
        if fork.ratio is None:
            if others.heights[best] > mode.heights[0] - 2 * NEGLIGIBLE:
                ratios[number], shifts[number] = other_sd / sd, there - v
        elif abs(v[row] - dip) > SEPARATE * sd and abs(there[row] - dip) > other_sd:
            ratios[number], shifts[number] = -other_sd / sd, there - v
        else:  # there are no two peaks to match, so a mirror does best
            ratios[number] = -(fork.ratio**side)
            shifts[number, row] = (ratios[number] - 1) * (v[row] - dip)
    kept = ratios != 0
    return Flips(rows[kept], shifts[kept], ratios[kept], dips[kept], gates[kept]), np.nan_to_num(chances[kept]), missed


def _sd(precision: Precision, forks: Array, row: int) -> float:
    """Of one row, with the other forks held."""
    rows = np.arange(precision.stiffness.shape[1])
    held = precision.holding(np.isin(rows, forks) & (rows != row))
    return float(held.solve((rows == row)[None, :, None] * 1.0)[0, row, 0] ** 0.5)
