"""The integrator through PyMC: NUTS at each node, joined by bridge sampling (Meng and Wong 1996)."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, logsumexp

from mixinfer.inference.direct.curve import with_missed_modes
from mixinfer.inference.location import locate
from mixinfer.inference.pymc.conditional import CHAINS, MOST_DIVERGING, ROUGH_RHAT, Conditional, Gaussian
from mixinfer.inference.pymc.translation import to_pymc
from mixinfer.likelihood import Likelihood
from mixinfer.priors import TruncatedNormal
from mixinfer.priors.base import LOG_ROOT_TWO_PI
from mixinfer.results.table import Axis, Table
from mixinfer.results.tabulation import Request, axis_for, slack_at, summed, tabulate
from mixinfer.support.progress import progress_bar
from mixinfer.support.validation import Array

ERRORS_PER_SD = 4.5  # a ratio has two nodes' errors, and the curve's error covers the worst of many ratios
FIRST_DRAWS, MOST_DRAWS = 640, 40_960  # multiples of 5 · BATCHES, so that the four fifths kept split evenly
BATCHES = 8  # in each chain
UNCONVERGED_ERROR = 1.0  # in log L: far above the usual tolerance, so that a run that has not converged cannot pass


def bridge(at_draws: Array, at_proposals: Array) -> tuple[float, float]:
    """The log normalizing constant and its standard error.

    The arguments are log(target / proposal) at the chains' draws, of shape (chains, draws), and at as many
    independent draws from the proposal.
    """
    estimate = float(np.median(at_draws))
    for _ in range(200):
        upward, downward = -np.logaddexp(0, estimate - at_proposals), -np.logaddexp(0, at_draws - estimate)
        change = logsumexp(upward) - logsumexp(downward)
        estimate += change
        if not abs(change) > 1e-5:
            break
    from_proposal, from_chains = expit(at_proposals - estimate), expit(estimate - at_draws)
    batches = from_chains.reshape(CHAINS, BATCHES, -1).mean(axis=2)
    # Batches allow for autocorrelation, and whole chains for any that is slower than a batch.
    chain_variance = max(batches.var(ddof=1) / batches.size, batches.mean(axis=1).var(ddof=1) / CHAINS / 2)
    variance = (
        from_proposal.var() / from_proposal.size / from_proposal.mean() ** 2 + chain_variance / batches.mean() ** 2
    )
    return estimate, math.sqrt(variance)


class NodeSampler:
    """log L at one value of the scalar after another, each starting from its nearest neighbour's fit."""

    def __init__(self, target: Conditional, tolerance: float, seed: int) -> None:
        self.target, self.tolerance, self.rng = target, tolerance, np.random.default_rng(seed)
        self.frames: dict[float, Gaussian] = {}
        self.highest = -math.inf

    def explore(self) -> tuple[float, float]:
        """The scalar's mean and sd, unconstrained and under its own prior: a first guess at the curve's range."""
        run = self.target.standardized(self.rng)
        frame, values = run.gaussian(), run.points[..., 0]
        precision = np.linalg.inv(frame.root @ frame.root.T)
        precision[0], precision[:, 0], precision[0, 0] = 0, 0, 1
        centre = float(self.target.natural(frame.mean[:1])[0])
        self.frames[centre] = Gaussian(np.append(0.0, frame.mean[1:]), np.linalg.inv(np.linalg.cholesky(precision)).T)
        natural = self.target.natural(values.ravel())
        low, middle, high = np.quantile(natural, [0.16, 0.5, 0.84])
        return float(middle), float(max(high - low, 1e-9 * abs(middle), 1e-300) / 2)

    def _nearest(self, value: float) -> Gaussian:
        return self.frames[min(self.frames, key=lambda known: abs(known - value))]

    def is_possible(self, value: float) -> bool:
        frame = self._nearest(value)
        points = frame.mean + self.rng.standard_normal((200, len(frame.mean))) @ frame.root.T
        return bool(np.isfinite(self.target.log_density(points, self.target.unconstrained(np.array([value]))[0])).any())

    def log_likelihood(self, value: float, depth: float) -> tuple[float, float]:
        if not self.is_possible(value):
            return -math.inf, 0.0
        held, frame = float(self.target.unconstrained(np.array([value]))[0]), self._nearest(value)
        if len(frame.mean) == 1:  # only the dummy is left to integrate out
            return float(self.target.log_density(np.zeros((1, 1)), held)[0]) + LOG_ROOT_TWO_PI, 0.0
        draws, settings = FIRST_DRAWS * math.ceil(len(frame.mean) / 100), {"target_accept": 0.8}
        while True:
            run = self.target.run(frame, held, draws, self.rng, **settings)
            # The proposal must not be fitted to the draws that it is compared with.
            frame, kept = run.gaussian(slice(draws // 5)), slice(draws // 5, None)
            points = run.points[:, kept].reshape(-1, len(frame.mean))
            proposals = frame.mean + self.rng.standard_normal(points.shape) @ frame.root.T
            with np.errstate(all="ignore"):
                estimate, sd = bridge(
                    run.log_densities[:, kept] - frame.log_density(points).reshape(CHAINS, -1),
                    self.target.log_density(proposals, held) - frame.log_density(proposals),
                )
            converged = run.rhat < ROUGH_RHAT and math.isfinite(sd)
            # Divergences mean that part of the posterior is missed, by about their share and often more.
            error = (
                ERRORS_PER_SD * sd + 3 * run.diverging
                if converged
                else max(UNCONVERGED_ERROR, np.nan_to_num(ERRORS_PER_SD * sd))
            )
            allowed = self.tolerance * slack_at(np.array(value), np.array(self.highest - estimate), depth)
            if error <= allowed or draws >= MOST_DRAWS:
                break
            if run.diverging > MOST_DIVERGING:
                settings = {"target_accept": min(1 - (1 - settings["target_accept"]) / 4, 0.99), "tune": 500}
            frame = run.gaussian()
            draws = min(draws * int(np.clip(math.ceil(1.2 * (error / allowed) ** 2), 2, 8)), MOST_DRAWS)
        self.frames[value], self.highest = run.gaussian(), max(self.highest, estimate)
        return estimate, error


def explored(samplers: list[NodeSampler], depth: float) -> tuple[float, Axis, tuple[float, float]]:
    """The scalar's centre, an axis for it, and a guess at the range within `depth` of the peak."""
    centre, sd = np.mean([each.explore() for each in samplers], axis=0)
    lower, upper = bounds = samplers[0].target.bounds
    low_gap, high_gap = (
        (3 * sd if samplers[0].is_possible(bound) else 0.0) if math.isfinite(bound) else math.inf for bound in bounds
    )
    reach = math.sqrt(2 * depth) * sd
    span = (
        max(centre - reach, lower + (centre - lower) / 10 if low_gap == 0 else lower),
        min(centre + 1.5 * reach, upper - (upper - centre) / 10 if high_gap == 0 else upper),
    )
    return centre, axis_for(bounds, (low_gap, high_gap), span), span


def integrate(target: Conditional, request: Request, seed: int, progress: bool) -> Table:
    """Tabulate the marginal likelihood, as a sum over the signs of any one-sided variations."""
    samplers = [NodeSampler(each, 0.7 * request.tolerance, seed) for each in target.sides()]
    with progress_bar(description="Sampling at each value of the signal", show=progress) as bar:
        centre, axis, span = explored(samplers, request.depth)

        def sample(sampler: NodeSampler, t: Array) -> tuple[Array, Array]:
            found = np.empty((2, 1, len(t)))
            for index in np.argsort(np.abs(t - centre)):
                found[:, 0, index] = sampler.log_likelihood(float(t[index]), request.depth)
                bar.update()
            return found[0], found[1]

        evaluate = summed([partial(sample, each) for each in samplers])
        table = tabulate(evaluate, axis, target.bounds, span, replace(request, tolerance=0.3 * request.tolerance), 10)
    return with_missed_modes(table, target.unsplit)


def integrate_rate_model(core: Likelihood, counts: Array, request: Request, seed: int, progress: bool) -> Table:
    location = locate(core, counts[None])
    # This prior only guides the first guess, and is removed from the curve.
    peak, width = np.clip(location.peak[0], *core.bounds), location.sd[0] + location.one_event[0]
    guide = TruncatedNormal(float(peak), float(5 * width + abs(peak)), lower=core.bounds[0], upper=core.bounds[1])
    model = to_pymc(core, counts, guide)
    return integrate(Conditional(model, core.interest), request, seed, progress)
