"""Quasi-random importance sampling around each conditional mode, with the same points at every signal."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mixinfer.checks import Array
from mixinfer.curves.tabulation import Request, slack_at
from mixinfer.integration.bent import BentProposal
from mixinfer.integration.points import log_mean, normal_points
from mixinfer.priors.base import standard_normal_log_density
from mixinfer.progress import progress_bar
from mixinfer.rates import RateModel
from mixinfer.rates.modes import blocks, find_modes, log_joint

GOOD_FIT = 0.7  # the effective share of the points, below which a Gaussian is given up
USUAL_POINTS, MOST_POINTS = 16_384, 131_072
USUAL_WORK = 2e5  # points times parameters


@dataclass(frozen=True)
class Effort:
    """How hard to try. Past the usual work, sampling goes on only for errors above `acceptable`."""

    seed: int = 0
    acceptable: float = 0.05
    first_points: int | None = None
    progress: bool = False


class ImportanceSampler:
    """log L and its error at any values of the signal, for counts of shape (experiments, bins)."""

    def __init__(
        self, model: RateModel, counts: Array, start: Array, request: Request, effort: Effort
    ) -> None:
        self.model, self.counts, self.start, self.request, self.effort = model, counts, start, request, effort
        self.first_points = effort.first_points or (256 if request.tolerance < 0.02 else 64)
        self._highest = np.full((len(counts), 1), -np.inf)

    def __call__(self, t: Array) -> tuple[Array, Array]:
        shape, size = (len(self.counts), len(t)), self.model.space.size
        counts, each_t = np.repeat(self.counts, len(t), axis=0), np.tile(t, len(self.counts))
        modes, local = find_modes(self.model, counts, each_t, np.repeat(self.start, len(t), axis=1))
        roots = np.linalg.cholesky(local.precision())
        spreads = np.linalg.inv(roots).transpose(2, 0, 1)
        log_volumes = -np.log(np.einsum("cii->ci", roots)).sum(axis=1)

        def gaussian_weights(cases: Array, z: Array) -> Array:
            found = np.empty((len(cases), z.shape[1]))
            for part in blocks(z.shape[1], size):
                for block in blocks(len(cases), z[:, part].size):
                    some = cases[block]
                    v = (spreads[:, some].reshape(-1, size) @ z[:, part]).reshape(size, len(some), -1)
                    v += modes[:, some, None]
                    found[block, part] = log_joint(self.model, counts[some], each_t[some], v)
            return found + log_volumes[cases, None] - standard_normal_log_density(z).sum(axis=0)

        active, count = np.arange(len(each_t)), self.first_points
        log_weights = gaussian_weights(active, normal_points(size, count, self.effort.seed))
        values, errors, effective = log_mean(log_weights)
        self._highest = np.maximum(self._highest, values.reshape(shape).max(axis=1, keepdims=True))
        with np.errstate(invalid="ignore"):
            slack = np.nan_to_num(
                slack_at(t, self._highest - values.reshape(shape), self.request.depth), posinf=1
            ).ravel()
        while count < USUAL_POINTS:
            going_on = (errors[active] > self.request.tolerance * slack[active]) & (
                effective[active] > GOOD_FIT
            )
            if not going_on.any():
                break
            active, more = active[going_on], normal_points(size, 2 * count, self.effort.seed)[:, count:]
            log_weights, count = np.hstack([log_weights[going_on], gaussian_weights(active, more)]), 2 * count
            values[active], errors[active], effective[active] = log_mean(log_weights)
        hard = np.flatnonzero(errors > self.request.tolerance * slack)
        for case in (
            progress_bar(hard, description="Integrating", show=self.effort.progress) if len(hard) else ()
        ):
            proposal = BentProposal(self.model, counts[case], each_t[case], modes[:, case], local, case)
            values[case], errors[case] = self._adapted(proposal, slack[case])
        return values.reshape(shape), errors.reshape(shape)

    def _adapted(self, proposal: BentProposal, slack: float) -> tuple[float, float]:
        """Ever more points, each round under a proposal learned from the one before."""
        size = self.model.space.size
        count, attempt = max(256, 2 ** (8 * size).bit_length()), 0
        while True:
            attempt += 1
            z, log_weights = proposal.weigh(normal_points(size, count, self.effort.seed + attempt % 2))
            value, error, _ = (float(each[0]) for each in log_mean(log_weights[None]))
            enough = count * size > USUAL_WORK
            allowed = slack * max(self.request.tolerance, 0.7 * self.effort.acceptable * enough)
            if error <= allowed or count >= MOST_POINTS or count * size > 2e7:
                return value, error
            proposal.adapt(z, log_weights)
            count = min(count * (2 if error < 1.5 * allowed else 4), MOST_POINTS)
