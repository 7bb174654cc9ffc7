"""Quasi-random importance sampling around each conditional mode, with the same points at every signal."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mixinfer.inference.direct.bent import BentProposal
from mixinfer.inference.direct.points import log_mean, normal_points
from mixinfer.inference.effort import Effort, TooHard
from mixinfer.inference.modes import find_modes
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import Cases, blocks
from mixinfer.priors.base import standard_normal_log_density
from mixinfer.results.tabulation import Request, slack_at
from mixinfer.support.progress import progress_bar
from mixinfer.support.validation import Array

GOOD_FIT = 0.7  # the effective share of the points, below which a Gaussian is given up
SHARED_BATCH = 24  # experiments, from which one Gaussian for all of them is tried first
SHARED_FIT = 0.9  # the effective share that it must reach, as it has few points to judge its error by
CHEAP_POINTS = 1024  # beyond them, some nodes settle for less than the aim; 512 to 2048 serve alike
AIM_DEPTH = 8.0  # 4σ, past the usual limits; the nodes above it keep the aim
USUAL_POINTS, MOST_POINTS = 16_384, 131_072  # the most are all the stored Sobol points, with their mirrors
MOST_BENT = 600  # parameters; its matrices grow as their square
USUAL_WORK, MOST_WORK = 1e7, 1e9  # points times the square of the parameters

Weigh = Callable[[Array, Array], Array]  # from cases and standard normal points to log weights


def shared_gaussians(model: Likelihood, counts: Array, t: Array, start: Array) -> Weigh:
    """Proposals for every experiment at every signal, with no matrix for any single experiment.

    Fisher's information hardly depends on the counts. So at each signal, all experiments take the Gaussian of
    their mean counts, moved to their own modes by scoring steps with that one matrix.
    """
    size, mean, events = model.space.size, counts.mean(axis=0), counts.sum(axis=1)
    found = find_modes(Cases.of(model, mean, t), start.mean(axis=1, keepdims=True))
    centres, local, precision, every = found.v, found.local, found.local.precision.dense(), np.arange(len(t))
    spread, log_volumes = precision.gaussians()
    spreads = spread(every, np.eye(size))
    modes = np.empty((size, len(counts), len(t)))
    for node, rates in enumerate(local.rates):
        covariance, log_slopes = (
            spreads[:, node] @ spreads[:, node].T,
            precision.slopes[node] / np.sqrt(local.variances[node]),
        )
        centre, shift = centres[:, node, None], np.zeros((size, len(counts)))
        prior_pull = (local.gradient[node] - log_slopes @ (mean - rates))[:, None]
        with np.errstate(all="ignore"):
            for _ in range(2):
                excess = counts.T - model.rates(np, t[node], model.space.values(centre + shift), events)
                shift += covariance @ (log_slopes @ excess + prior_pull - precision.stiffness[node, :, None] * shift)
        modes[:, :, node] = centre + shift

    def weigh(cases: Array, z: Array) -> Array:
        found, (experiments, nodes) = np.empty((len(cases), z.shape[1])), np.divmod(cases, len(t))
        for node, offsets in enumerate(spreads.transpose(1, 0, 2) @ z):
            here = np.flatnonzero(nodes == node)
            for block in blocks(len(here), z.size):
                some = experiments[here[block]]
                v = modes[:, some, node, None] + offsets[:, None]
                found[here[block]] = Cases.of(model, counts[some], np.full(len(some), t[node])).log_density(v)
        return found + log_volumes[nodes, None] - standard_normal_log_density(z).sum(axis=0)

    return weigh


class ImportanceSampler:
    """log L and its error at any values of the signal, for counts of shape (experiments, bins)."""

    def __init__(self, model: Likelihood, counts: Array, start: Array, request: Request, effort: Effort) -> None:
        self.model, self.counts, self.start, self.request, self.effort = model, counts, start, request, effort
        # `log_mean`'s error needs several points in each run.
        self.first_points = 256 if request.tolerance < 0.02 else 64
        self._cost = 40 * model.space.size + 20 * len(model.bins) + model.graph.terms // 2  # nanoseconds for a point
        self._spent = 0.0
        self._highest = np.full((len(counts), 1), -np.inf)

    def __call__(self, t: Array) -> tuple[Array, Array]:
        values = np.full((len(self.counts), len(t)), -np.inf)
        errors, wanted = np.full_like(values, np.inf), np.ones(values.shape, dtype=bool)
        if len(self.counts) >= SHARED_BATCH:
            weigh = shared_gaussians(self.model, self.counts, t, self.start)
            counts = (self.first_points // 2, 2 * self.first_points)
            errors[wanted], effective, slack = self._sample(weigh, t, values, wanted, *counts, SHARED_FIT)
            trusted = (errors[wanted] <= self.request.tolerance * slack) & (effective > SHARED_FIT)
            wanted = ~(trusted.reshape(values.shape) & np.isfinite(values))
        if wanted.any():
            values[wanted], errors[wanted] = self._around_own_modes(t, values, wanted)
        return values, errors

    def _sample(
        self, weigh: Weigh, t: Array, table: Array, wanted: Array, count: int, most: int, good_fit: float
    ) -> tuple[Array, Array, Array]:
        """Fill the `wanted` entries of `table`; give their errors, effective shares and slack.

        The points are doubled where the error is too large but the proposal fits.
        """
        size, seed, active = self.model.space.size, self.effort.seed, np.arange(np.count_nonzero(wanted))
        log_weights = weigh(active, normal_points(size, count, seed))
        values, errors, effective = log_mean(log_weights)
        table[wanted] = values
        self._highest = np.maximum(self._highest, table.max(axis=1, keepdims=True))
        with np.errstate(invalid="ignore"):
            slack = np.nan_to_num(slack_at(t, self._highest - table, self.request.depth), posinf=1)[wanted]
        # Where points turn out costly, those far below the peak settle for less than the aim.
        deep = ((self._highest - table > AIM_DEPTH) & (t != 0))[wanted]
        settled = slack * np.where(deep, max(0.4 * self.effort.acceptable("direct") / self.request.tolerance, 1), 1)
        while count < most:
            slack = settled if count >= CHEAP_POINTS else slack
            going_on = ((errors > self.request.tolerance * slack) & (effective > good_fit))[active]
            if not going_on.any():
                break
            active, more = active[going_on], normal_points(size, 2 * count, seed)[:, count:]
            log_weights, count = np.hstack([log_weights[going_on], weigh(active, more)]), 2 * count
            values[active], errors[active], effective[active] = log_mean(log_weights)
        table[wanted] = values
        return errors, effective, settled

    def _around_own_modes(self, t: Array, table: Array, wanted: Array) -> tuple[Array, Array]:
        """log L and its error for the `wanted` pairs of an experiment and a signal."""
        size, (experiments, nodes) = self.model.space.size, np.nonzero(wanted)
        own = Cases.of(self.model, self.counts[experiments], t[nodes])
        modes = find_modes(own, self.start[:, experiments])
        spread, log_volumes = modes.local.precision.gaussians()

        def weigh(cases: Array, z: Array) -> Array:
            found = np.empty((len(cases), z.shape[1]))
            self._spend(found.size)
            for part in blocks(z.shape[1], size):
                for block in blocks(len(cases), z[:, part].size):
                    some = cases[block]
                    v = spread(some, z[:, part])
                    v += modes.v[:, some, None]
                    found[block, part] = own[some].log_density(v)
            return found + log_volumes[cases, None] - standard_normal_log_density(z).sum(axis=0)

        errors, _, slack = self._sample(weigh, t, table, wanted, self.first_points, USUAL_POINTS, GOOD_FIT)
        values = table[wanted]
        hard = np.flatnonzero(errors > self.request.tolerance * slack)
        if len(hard) and size > MOST_BENT and self.effort.budget < np.inf:
            if (errors > self.effort.acceptable("direct") * 0.75 * slack).any():
                raise TooHard
        elif len(hard) and size <= MOST_BENT:
            for case in progress_bar(hard, description="Integrating", show=self.effort.progress):
                alike = int(((hard > case) & (slack[hard] <= slack[case])).sum())
                proposal = BentProposal(own[[case]], modes[[case]])
                values[case], errors[case] = self._adapted(proposal, slack[case], alike)
        return values, errors

    def _spend(self, points: int, foreseen: float = 0.0) -> None:
        self._spent += points * self._cost
        if self._spent + foreseen > self.effort.budget:
            raise TooHard

    def _adapted(self, proposal: BentProposal, slack: float, alike: int) -> tuple[float, float]:
        """Ever more points, starting afresh whenever they have taught the proposal something.

        So many cases `alike` are still to come, and will cost about as much. So the work is given up early, if at all.
        """
        size, seed, before = self.model.space.size, self.effort.seed, self._spent
        # At least 8 points for each parameter, to learn a spread from.
        count, kept = max(256, 2 ** (8 * size).bit_length()), np.empty(0)
        while True:
            # The shear evaluates the rates again for each layer.
            self._spend(3 * (count - len(kept)), alike * (self._spent - before))
            z, log_weights = proposal.weigh(count, seed, len(kept))
            kept = np.append(kept, log_weights)
            value, error, effective = (float(each[0]) for each in log_mean(kept[None]))
            allowed = slack * self.request.tolerance
            if count * size**2 > USUAL_WORK or (count >= CHEAP_POINTS and self.effort.tolerance is None):
                allowed = max(allowed, 0.4 * self.effort.acceptable("direct"))
            if error <= allowed or count >= MOST_POINTS or count * size**2 > MOST_WORK:
                return value, error
            if count <= USUAL_POINTS and effective < GOOD_FIT and proposal.adapt(z, log_weights):
                kept, seed = np.empty(0), self.effort.seed + (seed == self.effort.seed)
            count *= 2
