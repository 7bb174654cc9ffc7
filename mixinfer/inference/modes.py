"""The one search for the highest point of the joint density, for many cases at once."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mixinfer.inference.expansion import Expansion, expand
from mixinfer.inference.precision import RIGID, finite
from mixinfer.likelihood.density import Cases
from mixinfer.support.validation import Array

LENGTHS = np.array([0.0, 1.0, 1.7, 0.5, 0.15, 0.02])  # of Newton's step, all tried at once
MOST_STEPS, MOST_RAISES = 200, 40  # these only end a search that fails to converge
SOFTNESSES = (0.1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)  # in events
SHORT_STEPS = 3  # so many suggest that the search is zigzagging along a floor's corner
NEAR_WALL = 0.03  # the share of its distance from a wall that a step must leave


@dataclass(frozen=True)
class Modes:
    """The points `v`, the log density there, and how much more a further step promises."""

    v: Array
    heights: Array
    shortfalls: Array
    local: Expansion

    def __getitem__(self, cases: list[int]) -> Modes:
        return Modes(self.v[:, cases], self.heights[cases], self.shortfalls[cases], self.local[cases])

    def update(self, cases: Array, newer: Modes) -> None:
        self.v[:, cases], self.heights[cases], self.shortfalls[cases] = newer.v, newer.heights, newer.shortfalls
        self.local.update(cases, newer.local)

    def raise_to(self, others: Modes, accuracy: float) -> None:
        """Take those of the `others` that are clearly higher. They belong to the first cases, or to all."""
        # Clearly, as two searches for one mode can each stop several times `accuracy` short.
        if len(better := np.flatnonzero(others.heights > self.heights[: len(others.heights)] + 10 * accuracy)):
            self.update(better, others[better.tolist()])


def find_modes(cases: Cases, start: Array, *, accuracy: float = 0.02, box: Array | None = None) -> Modes:
    """Newton's method with a line search, until a further step would gain less than `accuracy`.

    `box`, of shape (2, rows, cases), narrows the space's own; equal sides hold a row.
    """
    if box is None and len(cases.space.boxed):
        box = np.broadcast_to(cases.space.box, (2, len(start), len(cases)))
    start = np.broadcast_to(start, (len(start), len(cases)))
    modes = _climb(cases, start, accuracy, box, SHORT_STEPS if cases.model.signed else MOST_STEPS)
    if cases.model.signed and len(lost := np.flatnonzero((modes.heights == -np.inf) & (cases.t > 0))):
        own = None if box is None else box[..., lost]
        modes.update(lost, _from_no_signal(cases[lost], start[:, lost], accuracy, own))
    if cases.model.signed and len(stuck := np.flatnonzero(~(modes.shortfalls <= accuracy))):
        # They lie in the corner of a floor, or started beyond one. So round the corners, less and less.
        some, v, own = cases[stuck], modes.v[:, stuck], None if box is None else box[..., stuck]
        for softness in (each for each in SOFTNESSES if each >= min(accuracy, 1e-2)):
            soft = _climb(replace(some, softness=softness), v, max(accuracy, softness / 10), own, MOST_STEPS)
            v = soft.v
        heights = some.log_density(v[..., None])[:, 0]
        with np.errstate(invalid="ignore"):
            shortfalls = finite(soft.shortfalls + np.abs(heights - soft.heights), nan=np.inf)
        if (better := heights > modes.heights[stuck] - 10 * softness).any():
            local = expand(some[better], v[:, better])
            modes.update(stuck[better], Modes(v[:, better], heights[better], shortfalls[better], local))
    return modes


def _from_no_signal(cases: Cases, v: Array, accuracy: float, box: Array | None) -> Modes:
    """Where a negative signal empties a bin at the start, raise it from 0 in steps that the mode can follow."""
    t = np.zeros(len(cases))
    for _ in range(MOST_RAISES):
        v = _climb(replace(cases, t=t), v, 0.3, box, SHORT_STEPS).v  # roughly, as it only starts the next
        slope, background = cases.model.line(cases.space.values(v))
        with np.errstate(all="ignore"):
            ends = np.where((cases.data.counts.T > 0) & (slope < 0), background / -slope, np.inf).min(axis=0)
        # Most of the way to where a bin empties: all of it would have no likelihood.
        t, before = np.fmin(cases.t, t + 0.8 * np.maximum(ends - t, 0)), t
        if ((t == cases.t) | (t - before < 1e-3 * (cases.t - t))).all():  # arrived, or stalled
            break
    return _climb(cases, v, accuracy, box, SHORT_STEPS)


def _climb(cases: Cases, start: Array, accuracy: float, box: Array | None, most_short_steps: int) -> Modes:
    v = np.array(start) if box is None else start.clip(*box)
    active, damping, short_steps, some = np.arange(len(cases)), np.ones(len(cases)), np.zeros(len(cases)), cases
    local = expand(cases, v)
    modes = Modes(v, np.empty(len(cases)), np.empty(len(cases)), local)
    for _ in range(MOST_STEPS):
        here, own = v[:, active], None if box is None else box[..., active]
        steps, gains = _newton_steps(local, here, own, cases.space.walls)
        v[:, active], modes.heights[active], lengths = best_step(some, here, steps * damping[active], own)
        modes.shortfalls[active] = np.where(modes.heights[active] > -np.inf, gains, np.inf)
        short_steps[active] += lengths * damping[active] < 0.3  # a half step is not yet short
        # After a failure the longest trial, 1.7/300, is below the shortest that failed. Two successes undo it.
        damping[active] = np.where(lengths > 0, np.minimum(damping[active] * 30, 1), damping[active] / 300)
        active = active[(gains > accuracy) & (damping[active] > 1e-13) & (short_steps[active] < most_short_steps)]
        if not len(active):
            break
        local = expand(some := cases[active], v[:, active])
        modes.local.update(active, local)
    return modes


def _newton_steps(local: Expansion, v: Array, box: Array | None, walls: Array) -> tuple[Array, Array]:
    """The steps, and the gain that each promises."""
    gradient = forces = finite(local.gradient)
    if box is None:
        steps = local.precision.solve(gradient[..., None])[..., 0]
        return finite(steps.T), finite((steps * gradient).sum(axis=1) / 2, nan=np.inf)
    to_walls = (1 - NEAR_WALL) * (walls - v)
    lower, upper = np.maximum(box[0] - v, to_walls[0]).T, np.minimum(box[1] - v, to_walls[1]).T
    held = ((lower >= 0) & (gradient <= 0)) | ((upper <= 0) & (gradient >= 0))
    forces = np.where(held, 0.0, gradient)
    # To cut a step short at a bound would spoil it for the other rows. So the rows that reach theirs first are held
    # there, and the rest are solved for again.
    for patience in (1.5, 3, 10, 100, np.inf, np.inf, 0):  # each round holds more at once, so seven solves suffice
        steps = local.precision.holding(held).solve(forces[..., None])[..., 0]
        allowed = steps.clip(lower, upper)
        if not (crossing := ~held & (allowed != steps)).any() or not patience:
            break
        with np.errstate(all="ignore"):
            shares = np.where(crossing, allowed / steps + 1e-12, np.inf)
            crossing &= shares <= patience * shares.min(axis=1, keepdims=True)
        held, forces = held | crossing, np.where(crossing, RIGID * allowed * (1 + 1e-9), forces)
    return finite(steps.T), finite(np.abs((allowed * gradient).sum(axis=1)) / 2, nan=np.inf)


def best_step(cases: Cases, v: Array, steps: Array, box: Array | None) -> tuple[Array, Array, Array]:
    """The best point along `steps`, its height, and the length of the step to it, which is 0 if none beats `v`."""
    trials = v[..., None] + steps[..., None] * LENGTHS
    if box is not None:
        trials = trials.clip(*box[..., None])
    heights = cases.log_density(trials)
    best = heights.argmax(axis=1)
    return trials[:, np.arange(len(cases)), best], heights.max(axis=1), LENGTHS[best]
