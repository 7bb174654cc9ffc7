"""log L as the integral of the mean score, and the values of the signal at which chains measure that."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from mixinfer.inference.effort import TOLERANCES, Effort
from mixinfer.inference.location import empties_a_bin, layout, locate
from mixinfer.inference.modes import find_modes
from mixinfer.inference.sampler.chains import Chains, in_threads, missed_modes, start_chains
from mixinfer.inference.sampler.links import Links
from mixinfer.inference.sampler.moves import ERRORS_PER_SD, UNSEEN, allowance, further_moves
from mixinfer.inference.sampler.scores import MeanScore
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import Cases
from mixinfer.results.findings import Finding
from mixinfer.results.table import Table
from mixinfer.results.tabulation import Request, extensions, first_nodes_across
from mixinfer.support.progress import progress_bar
from mixinfer.support.threads import one_thread
from mixinfer.support.validation import Array

GROWTH = 5.0  # the depth from which the error may grow in proportion
FIRST_NODES, MOST_NODES = 9, 60  # the test of smoothness needs 7; the most stop the tracing of a kink
INSIDE = 0.12  # of a step; on a bound itself the score can have an infinite variance
FURTHEST = 20  # spans; a tail that goes on beyond is a power law, and a funnel for the chains
ROUGHNESS = 0.12  # the integral's error over a node's surprise times its interval: 0.2 at a kink, 0.01 where smooth
WALL_ROUNDS = 4  # of the search for where a negative signal ends the curve
SUBDIVISIONS = 4  # of each interval, in the table
LEAST_COST = 1.5e7  # of each node, in the chains' units; a cheap model can afford to look for rare regions


class Ladder:
    """The nodes of one experiment's curve. They are added, and their chains run on, until the request is met.

    They start from the modes and the chains of a ladder `like` this one, if that has the same parameters.
    """

    def __init__(
        self, model: Likelihood, counts: Array, request: Request, effort: Effort, like: Ladder | None = None
    ) -> None:
        self.model, self.counts, self.request, self.effort = model, counts, request, effort
        self.aim, self.acceptable = effort.aim("sampler"), effort.acceptable("sampler")
        self.u, self.nodes = np.empty(0), list[MeanScore]()
        self._like = like if like is not None and like.model.rows == model.rows else None

    def table(self) -> Table:
        with one_thread(), progress_bar(description="Sampling", show=self.effort.progress) as self._bar:
            self._begin()
            while True:
                table, weights, noise, bias = self._integrated()
                if len(self.nodes) < MOST_NODES and len(new := self._wanted(table, noise, bias)):
                    self._add(new)
                elif not self._run_on(table, weights):
                    self._like = None  # or a study would keep every ladder alive
                    return table

    def findings(self, table: Table) -> list[Finding]:
        found = missed_modes(each.chains for each in self.nodes)
        apart = [t for t, node in zip(self.axis.backward(self.u), self.nodes, strict=True) if not node.mixed]
        if apart and table.error(self.request.depth)[0] > self.acceptable:
            message = f"The chains disagree at {self.model.interest} = {apart[0]:.4g}, so the posterior has parts"
            found.append(
                Finding(
                    "chains", f"{message} that they do not move between. Look for extreme variations.", serious=True
                )
            )
        return found

    def _begin(self) -> None:
        model, location = self.model, locate(self.model, self.counts[None])
        self.axis, span = layout(model, self.counts[None], location, self.request.depth)
        self._limits, peak = self.axis.forward(np.array(model.bounds)), location.peak.clip(*span)
        x = model.space.values(location.modes)
        # A little inside the span, since on its bound a rate can vanish.
        self.links = Links(model, self.counts, np.maximum(peak, span[0] + np.ptp(span) / 100), x)
        furthest = max([span[1] + FURTHEST * np.ptp(span), *self.request.reach])
        self._start, self._wall = (
            self.links.coordinates(x),
            float(self.axis.forward(np.minimum(furthest, model.bounds[1]))),
        )
        if empties_a_bin(model, self.counts, self.request.depth):
            self._wall = self._furthest(float(peak[0]), 3 * span[1] - 2 * span[0])
            span = span[0], min(span[1], float(self.axis.backward(np.array(self._wall))))
        first = first_nodes_across(
            self.axis, self._limits, np.array(span), FIRST_NODES if model.large else 2 * FIRST_NODES - 1
        )
        if model.bounds[0] < 0 and first.min() < (zero := float(self.axis.forward(np.array(0.0)))) < first.max():
            # A negative signal meets floors, so the score can bend at 0, which is also where every ratio starts.
            step = np.ptp(first) / len(first)
            # Four nodes, at about a third of the usual spacing, replace those nearby. Near twins would magnify noise.
            near = zero + step * np.array([-0.35, 0, 0.35, 0.75])
            inner = (first > first.min()) & (first < first.max()) & (np.abs(first - near.mean()) < 0.8 * step)
            first = np.append(first[~inner], near[(near > first.min() + step / 5) & (near < first.max() - step / 5)])
        self._ends = np.array([first.min(), first.max()])
        self._add(first)

    def chains_at(self, share: float) -> Chains:
        """Those nearest to this share of the way from the first node to the last."""
        return self.nodes[np.abs(self.u - self._ends[0] - share * np.ptp(self._ends)).argmin()].chains

    def _add(self, u: Array) -> None:
        """Nodes on a bound are moved a little inside it."""
        around = np.unique(np.append(self.u, u))
        for limit, neighbour in zip(self._limits, around[[1, -2]], strict=True):
            u = np.where(np.isclose(u, limit, rtol=0, atol=1e-9), u + INSIDE * (neighbour - u), u)
        if self.nodes:
            nearest = np.abs(u[:, None] - self.u).argmin(axis=1)
            self._start = np.hstack([self.nodes[k].chains.mode for k in nearest])
        likes: list[Any] = [
            self._like and self._like.chains_at(each) for each in (u - self._ends[0]) / np.ptp(self._ends)
        ]
        if self._like and not self.nodes:
            self._start = self.links.coordinates(self._like.links.values(np.hstack([each.mode for each in likes])))
        cases = Cases.of(self.model, self.counts, self.axis.backward(u), self.links)
        seeds = [[self.effort.seed, len(self.u) + k] for k in range(len(u))]
        nodes = [MeanScore(each) for each in start_chains(cases, self._start, seeds)]
        least = LEAST_COST * min(1, TOLERANCES["sampler"][1] / self.acceptable)
        self._each(lambda pair: pair[0].start(least, pair[1]), list(zip(nodes, likes, strict=True)))
        order = np.argsort(np.append(self.u, u))
        self.u, self.nodes = np.append(self.u, u)[order], [[*self.nodes, *nodes][k] for k in order]

    def _furthest(self, near: float, far: float) -> float:
        """In u: about where the highest density has fallen well past the depth asked for, and is not yet 0."""
        start, top = self._start, -math.inf
        for _ in range(WALL_ROUNDS):
            t = np.linspace(near, far, 13)  # each round narrows the search twelvefold
            modes = find_modes(Cases.of(self.model, self.counts, t, self.links), start, accuracy=0.2)
            highest = np.maximum.accumulate(np.append(top, modes.heights))[1:]
            last = max(int(np.append(modes.heights > highest - self.request.depth - 5, False).argmin()) - 1, 0)
            near, far, start, top = t[last], t[min(last + 1, 12)], modes.v[:, [last]], highest[last]
        return float(self.axis.forward(np.array(near)))

    def _each(self, function: Any, tasks: Sequence[Any]) -> None:
        in_threads(lambda task: (function(task), self._bar.update()), tasks)

    def _grid(self) -> Array:
        """The table's nodes. It runs on to a bound that the last node is near."""
        ends = self.u[[0, -1]]
        near = np.abs(self._limits - ends) <= 0.5 * np.abs(self.u[[1, -2]] - ends)
        knots = np.concatenate(
            [np.where(near, self._limits, ends)[:1], self.u[1:-1], np.where(near, self._limits, ends)[1:]]
        )
        steps = np.arange(SUBDIVISIONS * (len(knots) - 1) + 1) / SUBDIVISIONS
        return np.interp(steps, np.arange(len(knots)), knots)

    def weights(self, grid: Array, degree: int = 3) -> Array:
        """From the mean scores to log L on the grid."""
        return make_interp_spline(self.u, np.diag(self._stretch()), degree).antiderivative()(grid)

    def _stretch(self) -> Array:
        return (self.axis.backward(self.u + 1e-6) - self.axis.backward(self.u - 1e-6)) / 2e-6

    def _roughness(self, scores: Array, variances: Array) -> Array:
        """Each interval's error, from how badly the other nodes foretell its ends. All splines miss a kink alike."""
        u, stretch = self.u, self._stretch()
        surprises = np.diag(stretch)[1:-1].copy()
        for node, row in enumerate(surprises, 1):
            others = np.arange(len(u)) != node
            row -= make_interp_spline(u[others], np.diag(stretch)[others], 5)(u[node])
        # Only a surprise beyond 3 sds counts, or noise would call for nodes.
        sizes = np.maximum(np.abs(surprises @ scores) - 3 * np.sqrt(surprises**2 @ variances), 0)
        return ROUGHNESS * np.diff(u) * np.minimum(np.append(sizes[0], sizes), np.append(sizes, sizes[-1]))

    def _integrated(self) -> tuple[Table, Array, Array, Array]:
        """The table; its weights relative to the peak; and the sd and the size of a higher order's changes to it."""
        scores, variances = np.array([(each.value, each.variance) for each in self.nodes]).T
        if not np.isfinite(scores + variances).all():
            t = self.axis.backward(self.u[~np.isfinite(scores + variances)][0])
            raise ValueError(f"The likelihood is zero or undefined at {self.model.interest} = {t:.4g}.")
        grid = self._grid()
        weights = self.weights(grid)
        peak = (weights @ scores).argmax()
        weights, changes = weights - weights[peak], self.weights(grid, 5) - weights
        changes -= changes[peak]
        noise, bias = np.sqrt(changes**2 @ variances), changes @ scores
        self._rough = self._roughness(scores, variances)
        squares = np.cumsum(np.append(0, np.repeat(self._rough**2 / SUBDIVISIONS, SUBDIVISIONS)))
        between = np.maximum(np.abs(bias) - 2 * noise, np.sqrt(np.abs(squares - squares[peak])))
        errors = ERRORS_PER_SD * np.sqrt(weights**2 @ variances) + between
        t = np.where(grid <= self._limits[0], self.model.bounds[0], self.axis.backward(grid).clip(*self.model.bounds))
        t[-1] = self.model.bounds[1] if grid[-1] >= self._limits[1] else t[-1]
        table = Table(
            self.axis, self.model.bounds, t, (weights @ scores)[None], errors[None], self.request.depth, GROWTH
        )
        return replace(table, errors=table.errors + UNSEEN * self.aim * table.allowance()), weights, noise, bias

    def _wanted(self, table: Table, noise: Array, bias: Array) -> Array:
        """Further nodes, where the curve must go on or where its slope is not smooth between them."""
        coarse = replace(
            table, **{name: getattr(table, name)[..., ::SUBDIVISIONS] for name in ("nodes", "values", "errors")}
        )
        beyond, allowed = extensions(coarse, self._limits, self.request), self.aim * allowance(table)
        beyond = np.minimum(beyond, self._wall)
        beyond = beyond[np.abs(beyond[:, None] - self.u).min(axis=1, initial=np.inf) > 1e-6]
        # Roughness and bias may each take about a quarter of the error, which leaves the rest to noise.
        rough = self._rough > 0.3 * np.minimum(allowed[SUBDIVISIONS::SUBDIVISIONS], allowed[:-1:SUBDIVISIONS])
        if rough.any() and not len(beyond):
            return ((self.u[1:] + self.u[:-1]) / 2)[rough]
        if len(beyond) or not (np.abs(bias) - 3 * noise > 0.25 * allowed).any():
            return np.unique(beyond)
        # The intervals in which the two orders part the most.
        allowed = allowed[::SUBDIVISIONS]
        parting = np.abs(np.diff(bias)).reshape(-1, SUBDIVISIONS).sum(axis=1) / np.minimum(allowed[1:], allowed[:-1])
        return ((self.u[1:] + self.u[:-1]) / 2)[parting >= 0.6 * parting.max()]  # several at once, to save rounds

    def _run_on(self, table: Table, weights: Array) -> bool:
        """False if no further move is needed, or can be afforded."""
        tasks = further_moves(self.nodes, table, weights, self.effort)
        self._each(lambda task: task[0].run_on(task[1]), tasks)
        return bool(tasks)
