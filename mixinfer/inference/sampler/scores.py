"""d log L / dt at one value of t, which is the posterior mean of the score."""

from __future__ import annotations

from typing import Any

import numpy as np

from mixinfer.inference.sampler.chains import Chains
from mixinfer.likelihood.compiled.lanes import LANES
from mixinfer.support.validation import Array

MOST_CONTROLS = 160  # more gain little, and their regression would cost as much as the sampling
RIDGE = 0.5  # in batches for each control
STEEP = 0.5  # the stretch of a row whose gradient is twice as large as at the mode
MOST_BATCHES = 64  # in one run
FEWEST_INDEPENDENT = 3.0  # draws in a chain; with fewer, the chains may be in different modes for good
PATIENCE, MOST_RESTARTS = 100, 2  # the moves before chains that disagree are tuned again
SUSPECT = 12.0  # standard errors
# Each half's regression is applied to the other, so that it cannot fit that one's noise.
HALVES = (slice(0, LANES // 2), slice(LANES // 2, None))


class MeanScore:
    """The gradient by the other parameters has a mean of 0, so the part of the score that follows it is only noise.

    Most of that part lies along the direction in which the mode moves with t, and a regression finds the rest. Each
    half of the chains takes its coefficients from the other half, so that they bring no bias.
    """

    def __init__(self, chains: Chains) -> None:
        self.chains, self.moves, self.value, self.variance, self.mixed = chains, 0, 0.0, np.inf, True
        self.spent, self._starts = 0.0, 0

    def start(self, least_cost: float, like: Chains | None = None) -> None:
        self._runs, self.moves, self._starts = list[tuple[int, Array]](), 0, self._starts + 1
        chains, case = self.chains, self.chains.case
        chains.warm_up(least_cost / 2, like)
        background, signal = case.model.parts(np, case.t, x := case.space.values(chains.mode))
        slope = case.model.line(x, case.t)[0] * (np.maximum(background, 0) + signal > 0)
        slope *= case.data.counts.sum() if case.model.conditional else 1
        along = (slope[:, 0] / np.sqrt(chains.local.variances))[..., None]
        tangent = chains.metric.response(chains.local.precision.coupling(along)[0, :, 0])
        # A row can be steep for reasons that have nothing to do with t. The regression says whether it should count.
        steep = chains.metric.stretches < STEEP
        self._tangents = np.array([tangent * ~steep, tangent * steep])
        self._rows = np.argsort(-np.abs(tangent), kind="stable")[:MOST_CONTROLS]
        self._controlled = chains.smooth
        self._moments = np.zeros((2, len(self._rows) + 4, len(self._rows) + 4))
        # A first run only has to measure the variance, from which `further_moves` plans the rest.
        self.extend(int(np.clip(least_cost / 2 / chains.cost, 24, 400)))

    def run_on(self, moves: int) -> None:
        """Chains that still disagree may have been tuned badly, so they first get a longer warm-up."""
        if not self.mixed and self.moves >= PATIENCE * self._starts**2 and self._starts <= MOST_RESTARTS:
            self.start(2 * self.moves * self.chains.cost)
        else:
            self.extend(moves)

    def extend(self, moves: int) -> None:
        each = max(2, -(-moves // MOST_BATCHES))
        forces = self.chains.run(-(-moves // each), each)[0]
        self.spent += moves * self.chains.cost
        # The columns are 1, the controls, and the score.
        table = np.concatenate(
            [np.ones_like(forces[:, :1]), self._tangents @ forces[:, :-1], forces[:, self._rows], forces[:, -1:]],
            axis=1,
        )
        for moments, half in zip(self._moments, HALVES, strict=True):
            rows = table[..., half].swapaxes(1, 2).reshape(-1, table.shape[1])
            moments += rows.T @ rows * each
        self.moves += len(table) * each
        self._runs.append((len(table) * each, table.mean(axis=0)))
        while self._runs[0][0] < 0.1 * self.moves:  # a long run deserves a longer warm-up
            self.moves -= self._runs.pop(0)[0]
        self._estimate(table)

    def _estimate(self, latest: Array) -> None:
        means: Any = sum(moves * each for moves, each in self._runs) / self.moves
        residuals, batches = np.empty(LANES), np.empty((len(latest), LANES))
        for moments, half in zip(self._moments[::-1], HALVES, strict=True):
            batches_seen = moments[0, 0] / 2
            centred = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:]) / moments[0, 0]
            gram, scales = centred[:-1, :-1], np.diag(centred)[:-1] + 1e-300
            ridge = np.append(
                [0, 0], np.full(len(self._rows), np.median(scales[2:]) * RIDGE * len(scales) / batches_seen)
            )
            weights = np.append(-np.linalg.solve(gram + np.diag(ridge + 1e-9 * scales), centred[:-1, -1]), 1)
            weights[:-1] *= self._controlled
            residuals[half], batches[:, half] = weights @ means[1:, half], weights @ latest[:, 1:, half]
        corrections = residuals - means[-1]
        biased = abs(corrections.mean()) > SUSPECT * corrections.std(ddof=1) / LANES**0.5 + 1e-12
        if self._controlled and biased and self.moves >= PATIENCE:
            self._controlled = False  # the gradient's mean is not 0 after all
            self._estimate(latest)
            return
        between, within = residuals.var(ddof=1), batches.var(axis=0, ddof=1).mean()
        self.mixed = bool(between * FEWEST_INDEPENDENT <= within + 1e-24)
        # Chains that keep to their own modes say how far apart those are, but nothing of their weights.
        residuals[~np.isfinite(self.chains.state.forces[-1])] = np.nan  # such a chain has no score
        self.value, self.variance = float(residuals.mean()), float(between / (LANES if self.mixed else 2))
