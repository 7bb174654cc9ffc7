"""A rough scan of a parameter of interest that is no signal strength: where it lies, and how far its range can go."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mixinfer.inference.modes import find_modes
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import Cases
from mixinfer.results.findings import Finding
from mixinfer.results.table import Axis, Table
from mixinfer.results.tabulation import DEPTH, axis_for
from mixinfer.support.validation import Array

FIRST_SCORES, FAR_SCORES = np.array([-5.0, -3, -1.5, 0, 1.5, 3, 5]), np.array([8.0, 13, 20, 37])  # in the prior's sds
CLOSER = np.array([0.3, 0.03, 1e-3, 1e-5])  # shares of the way that is left to a bound
EVEN_STEPS = 16  # across a range that is all the prior says
DEEP, FALLEN, RESOLVED = DEPTH + 5, 12.0, 4.0  # in log L
STILL_RISING = 0.5  # in log L, over the last step towards a bound
SMOOTH_GAP = 3.0  # spans; a pole this far from a bound leaves the axis nearly even
NOTABLE = 0.01  # of the peak's L


@dataclass(frozen=True)
class Survey:
    """The modes of the other parameters at rising values `t`, and how far below the highest each lies."""

    t: Array
    heights: Array
    modes: Array

    @property
    def depths(self) -> Array:
        return np.minimum(self.heights.max() - self.heights, 1e12)

    def span(self, depth: float) -> tuple[float, float]:
        inside, roots = np.flatnonzero(self.depths < depth), np.sqrt(self.depths)
        pairs = [inside[0], max(inside[0] - 1, 0)], [inside[-1], min(inside[-1] + 1, len(self.t) - 1)]
        low, high = (float(np.interp(math.sqrt(depth), roots[pair], self.t[pair])) for pair in pairs)
        return low, high

    def adding(self, model: Likelihood, counts: Array, t: Array) -> Survey:
        start = self.modes[:, np.abs(t[:, None] - self.t).argmin(axis=1)]
        every = zip(vars(self).values(), vars(_at(model, counts, t, start)).values(), strict=True)
        order = np.unique(np.append(self.t, t), return_index=True)[1]
        return Survey(*(np.concatenate(pair, axis=-1)[..., order] for pair in every))


def _at(model: Likelihood, counts: Array, t: Array, start: Array) -> Survey:
    cases = Cases.of(model, counts, t)
    if not model.rows:
        return Survey(t, cases.log_density(np.empty((0, len(t), 1)))[:, 0], np.empty((0, len(t))))
    with np.errstate(all="ignore"):
        modes = find_modes(cases, start, accuracy=0.2)  # far finer than the depths that are compared
    return Survey(t, modes.heights, np.where(modes.heights > -np.inf, modes.v, start))


def survey(model: Likelihood, counts: Array) -> Survey:
    """Outwards from the parameter's prior until L has fallen, and then inwards until its peak is resolved."""
    assert model.guide is not None
    prior, (lower, upper) = model.guide.bounded_prior, model.bounds
    first = prior.quantile(FIRST_SCORES)
    if prior.is_free and math.isfinite(upper - lower):
        first = lower + (upper - lower) * np.linspace(0, 1, EVEN_STEPS + 1).clip(0.01, 0.99)
    found = _at(model, counts, np.unique(first.clip(lower, upper)), model.space.centre)
    for end, bound, sign in ((0, lower, -1), (-1, upper, 1)):
        further = bound + (found.t[end] - bound) * CLOSER if math.isfinite(bound) else prior.quantile(sign * FAR_SCORES)
        for step in further.reshape(2, 2):
            if found.depths[end] < DEEP and found.t[end] != bound and found.heights.max() > -np.inf:
                found = found.adding(model, counts, step)
    if found.heights.max() == -np.inf:
        raise ValueError(f"The data are impossible at every value of {model.interest} that was tried.")
    for _ in range(12):  # each round closes in up to tenfold, so a peak 1e12 times narrower is still found
        best = int(found.heights.argmax())
        steep = [k for k in (best - 1, best + 1) if 0 <= k < len(found.t) and found.depths[k] > RESOLVED]
        if not steep:
            break
        # Crowded towards the best, as a peak may be far narrower than the step.
        between = found.t[best] + np.outer(found.t[steep] - found.t[best], [0.1, 0.3, 0.6])
        found = found.adding(model, counts, between.ravel())
    return found


def layout_of(
    model: Likelihood, counts: Array, found: Survey, depth: float, other: str = ""
) -> tuple[Axis, tuple[float, float]]:
    """An axis on which log L is smooth, even where an `other` parameter is 0; and the range within `depth`, roughly."""
    assert model.guide is not None
    (lower, upper), (low, high) = model.bounds, found.span(depth)
    gaps = [SMOOTH_GAP * (high - low)] * 2
    if model.linear and math.isfinite(lower):  # log L has a pole where a bin with events is emptied
        x = model.space.values(found.modes[:, [found.heights.argmax()]])
        x[model.slices.get(other, slice(0))] = 0
        slope, background = (each[:, 0] for each in model.line(x))
        emptied = (counts > 0) & (slope > 0)
        reach = lower + (np.maximum(background[emptied], 0) / slope[emptied]).min(initial=math.inf)
        gaps[0] = min(gaps[0], max(reach, 0.0), lower if lower > 0 else math.inf)
    near = 1e-3 * (high - low)
    low = lower if low - lower < near and gaps[0] else max(low, lower + 30 * near * (low - lower < near))
    high = upper if upper - high < near else high
    return axis_for(model.bounds, (gaps[0], gaps[1]), (low, high)), (low, high)


def with_range(model: Likelihood, counts: Array) -> Likelihood:
    """On a side where the data do not bound the parameter of interest, it ends where its prior did."""
    assert model.guide is not None
    prior, bounds = model.guide.bounded_prior, list(model.bounds)
    if not prior.proper or (prior.is_free and not model.linear):
        return model
    found = survey(model, counts)
    for side, (end, inner) in enumerate(((0, 1), (-1, -2))):
        middle, far = prior.quantile(FIRST_SCORES[[3, end]])
        if math.isinf(bounds[side]) and found.depths[end] < DEEP:
            bounds[side] = float(found.t[end] if found.depths[end] > FALLEN else far)
        # The signal makes up for a factor that goes to 0, and takes ever more room in its flat prior.
        elif side == 0 and bounds[0] == 0 and found.heights[end] - found.heights[inner] > STILL_RISING:
            bounds[0] = float(max(far, middle / 100))
    return model.changed(bounds=tuple(bounds))


def cut_short(model: Likelihood, table: Table) -> list[Finding]:
    """A finding for each bound from :func:`with_range` that L has not fallen by."""
    own = model.guide.domain if model.guide else model.bounds
    ends = np.array([bound for bound in model.bounds if bound not in own])
    heights = np.exp(table(ends)[0] - table.values.max()) if len(ends) else ends
    if not (heights > NOTABLE).any():
        return []
    message = (
        f"Without its prior, the data do not bound {model.interest}: L is still {min(heights.max(), 1):.0%} of its "
        f"peak at {ends[heights.argmax()]:.4g}, where the result stops. Give a prior for any limit or region."
    )
    return [Finding("range", message)]
