"""Sixteen chains on the posterior of one case."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np

from mixinfer.inference.branches import best_modes
from mixinfer.inference.forks import Fork
from mixinfer.inference.modes import Modes
from mixinfer.inference.sampler import kernel
from mixinfer.inference.sampler.flips import find_flips
from mixinfer.inference.sampler.kernel import Jumps, State, Target
from mixinfer.inference.sampler.links import Links
from mixinfer.inference.sampler.metric import Metric
from mixinfer.likelihood.compiled import tape_of
from mixinfer.likelihood.compiled.lanes import LANES
from mixinfer.likelihood.compiled.tape import aligned, scratch_for
from mixinfer.likelihood.density import Cases
from mixinfer.results.findings import Finding
from mixinfer.support.validation import Array

DURATION = 1.7  # of a trajectory: about a quarter turn, after which a standard normal has forgotten its start
ACCEPTANCE = 0.8  # the usual aim for such samplers, as in PyMC
FROZEN = 0.25  # a row with so small a stretch needs 16 times the moves to cross its width by trajectories alone
MOST_JUMPS = 6  # after each trajectory; so many add about a third to the longest, which such posteriors have
MODE_ACCURACY = 0.2  # the mode only starts the chains


def in_threads(function: Callable[[Any], Any], tasks: Iterable[Any]) -> list[Any]:
    """The kernel releases Python's lock. Each task has its own random numbers, so the threads decide nothing."""
    pool = ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    try:
        return list(pool.map(function, tasks))
    finally:
        pool.shutdown(cancel_futures=True)


class Chains:
    """`cost` is about the nanoseconds of one move of all chains. It is counted, not timed, so that runs repeat."""

    def __init__(self, case: Cases, found: Modes, forks: Sequence[Fork], seed: Any) -> None:
        flips, chances, self.missed_mode = find_flips(case, found, forks)
        self.case, self.mode, self.local, self.flips = case, (mode := found.v), (local := found.local), flips
        # Only first guesses, which the warm-up tunes: about `DURATION` in five steps.
        self.size, self.rng, self.step, self.steps = len(mode), np.random.default_rng(seed), 0.4, 5.0
        model, links, counts = case.model, case.space, np.array(case.data.counts[0], dtype=float)
        assert isinstance(links, Links)
        self.smooth = links.is_smooth_near(mode)
        self.metric, tape = Metric(local.precision), tape_of(model.graph)
        scratch, scored = scratch_for(tape), np.array([model.place_of_interest])
        scratch.nodes[: len(model.constants)] = model.constants[:, None]
        scratch.nodes[model.place_of_interest] = case.t[0]
        exposure = float(counts.sum()) if model.conditional else 1.0
        self._target = Target(
            *(tape, scratch, counts, exposure, model.places, scored, links.links, links.tables),
            *(self.metric.tape, scratch_for(self.metric.tape)),
        )
        size, forces = self.size, self.size + len(scored) + 1
        self.state = State(*map(aligned, (size, forces, size, size, len(chances), size, forces, 2 * size, size, 2)))
        self.state.flipped[:] = self.rng.random(self.state.flipped.shape) < chances[:, None]
        self.state.offsets[:], self.state.scales[:] = mode + flips.shifts.T @ self.state.flipped, 1
        self.state.scales[flips.rows] += self.state.flipped * (flips.ratios[:, None] - 1)
        self._gradient_cost = (
            4 * len(tape.first) + 25 * len(tape.polynomials) + 3 * len(self.metric.tape.first) + 200 * size
        )

    @property
    def jumps(self) -> Jumps:
        """For the most narrowed rows, at the widths that they had before."""
        stretches = self.metric.stretches
        rows = np.argsort(stretches, kind="stable")[: min(np.count_nonzero(stretches < FROZEN), MOST_JUMPS)]
        return Jumps(rows, 1 / stretches[rows])

    @property
    def cost(self) -> float:
        others = min(len(self.flips.rows), kernel.FLIPS_AT_ONCE) + len(self.jumps.rows)
        return (self.steps + others) * (self._gradient_cost + 1500)

    def run(self, batches: int, moves: int, draws: int = 0, learning: float = 0.0) -> tuple[Array, Array]:
        """Each batch's mean gradient and score; and draws of the coordinates. The chains are on the last axis."""
        sums, kept, tallies = aligned(batches, self.size + 1), aligned(draws, self.size), aligned(2)
        self.state.squares[:] = 0
        self.step = kernel.advance(
            self._target,
            self.flips,
            self.jumps,
            self.state,
            self.rng,
            self.step,
            DURATION,
            ACCEPTANCE,
            learning,
            moves,
            sums,
            kept,
            tallies,
        )
        self.acceptance, self.steps = tallies[0] / (batches * moves), tallies[1, 0] / (batches * moves)
        return sums / moves, kept

    def warm_up(self, least_cost: float, like: Chains | None = None) -> None:
        """Tune the step, and narrow the rows whose gradients turn out steeper than at the mode.

        Chains `like` these, on a similar posterior, hand over their tuning, which shortens this.
        """
        stages = list(enumerate((1.0, 0.5, 0.5, 0.3)))  # rates of learning, which fall so that the step settles
        if like is not None:
            # A row that was very steep there need not be so here, and would stay frozen.
            self.metric.stretch(like.metric.stretches.clip(0.4, 1.5))
            self.step, self.steps = like.step, like.steps
            stages = [stages[0], *stages[2:]]
        moves = int(np.clip(least_cost / self.cost / 4, 8, 100))  # fewer cannot measure a width; more only cost time
        for stage, learning in stages:
            self.run(1, moves if stage else 6, learning=learning * (8 / moves) ** (0.5 * bool(stage)))
            self._replace_stuck_chains()
            if stage in (1, 2):
                squares = np.nan_to_num(self.state.squares.mean(axis=1) / moves, nan=1.0).clip(0.1, 1e4)
                # Only what stands out from the noise of so few moves counts.
                factors = np.exp(-0.5 * np.sign(np.log(squares)) * np.maximum(np.abs(np.log(squares)) - 0.15, 0))
                self.metric.stretch(factors)
                self.state.position[:] /= factors[:, None]
                # Leapfrog's error in energy grows as the fourth power of the step, so narrower rows allow a longer one.
                self.step = min(self.step * (np.mean(squares**2) / np.mean((squares * factors**2) ** 2)) ** 0.25, 0.6)

    def _replace_stuck_chains(self) -> None:
        # A chain can also fall onto a floor, and wander there for long although its density is next to nothing.
        heights = np.nan_to_num(self.state.forces[-1], nan=-1e300, neginf=-1e300)
        # Heights scatter by √(size / 2), so this is over 5 sds low; or it accepts far less than the others do.
        good = (heights > max(np.median(heights) - 10 - 5 * (self.size / 2) ** 0.5, -1e299)) & (
            self.acceptance >= 0.3 * np.median(self.acceptance)
        )
        if good.any() and not good.all():
            sources = self.rng.choice(np.flatnonzero(good), LANES - good.sum())
            for each in self.state:
                each[:, ~good] = each[:, sources]


def missed_modes(groups: Iterable[Chains]) -> list[Finding]:
    if not any(each.missed_mode for each in groups):
        return []
    message = "A prior has three or more peaks that the data allow, and the chains visit only two of them."
    return [Finding("modes", f"{message} Use method='direct', or fewer peaks.", serious=True)]


def start_chains(cases: Cases, start: Array, seeds: Sequence[Any]) -> list[Chains]:
    """Chains at each case's highest mode."""
    modes, forks = best_modes(cases, start, MODE_ACCURACY)
    return [Chains(cases[[k]], modes[[k]], forks[k], seed) for k, seed in enumerate(seeds)]
