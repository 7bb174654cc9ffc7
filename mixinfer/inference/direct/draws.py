"""The joint posterior by importance sampling."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, softmax

from mixinfer.inference.branches import affordable, branches
from mixinfer.inference.direct.curve import forks_along
from mixinfer.inference.direct.points import normal_points
from mixinfer.inference.location import locate
from mixinfer.inference.modes import find_modes
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import Cases, blocks
from mixinfer.priors.base import Prior, standard_normal_log_density
from mixinfer.results.draws import Draws
from mixinfer.results.findings import Finding
from mixinfer.results.posterior import Posterior
from mixinfer.support.validation import Array

MOST_NUMBERS = 20_000_000  # in the draws of one branch
POINTS = (8192, 32_768)  # the second only if the first leave too few effective draws
ENOUGH_DRAWS, LARGEST_WEIGHT = 1500, 0.005  # so many give a pull an sd of 0.026
NODE_SCORES = np.linspace(-3.5, 3.5, 15)  # no draw within them is over a quarter of an sd from a node
KNOT_SCORES = np.linspace(-5, 5, 201)  # beyond them lies 6e-7 of the posterior
WIDENING = 1.15  # of the signal's proposal, so that its tails are well filled


def interleaved(parts: Sequence[Array]) -> Array:
    """The draws of all branches in turn, so that any run of them is a fair sample."""
    return np.stack(parts, axis=-1).reshape(*parts[0].shape[:-1], len(parts) * parts[0].shape[-1])


def importance_draws(core: Likelihood, counts: Array, posterior: Posterior, seed: int) -> Draws:
    """The signal from the curve's posterior, and the rest from a normal at its mode for that signal.

    The weights use the model's own density, so the curve only guides the draws.
    """
    nodes, at_knots = (posterior.quantile(ndtr(scores)) for scores in (NODE_SCORES, KNOT_SCORES))
    forks = forks_along(core, counts, locate(core, counts[None]), (nodes[0], nodes[-1]))
    parts = branches(core, affordable(forks))
    proposals = [_Proposal(each, counts, posterior.prior, nodes, at_knots) for each in parts]
    for count in POINTS:
        count = min(count, 2 ** (MOST_NUMBERS // (1 + len(core.rows))).bit_length() // 2)
        t, x, log_weights = zip(*(each.draw(count, seed) for each in proposals), strict=True)
        with np.errstate(all="ignore"):
            weights = np.nan_to_num(softmax(interleaved(log_weights)))
        effective = float(1 / max(weights @ weights, 1 / count) * weights.sum())
        if effective > 2 * ENOUGH_DRAWS and weights.max() < LARGEST_WEIGHT:
            break
    # Too few draws carry the weight for them to be trusted, or some modes have none.
    failed = (
        effective < min(ENOUGH_DRAWS, count / 4)
        or weights.max() > 2 * LARGEST_WEIGHT
        or len(affordable(forks)) < len(forks)
    )
    doubt = Finding("draws", "These checks may be inaccurate: the importance weights degenerate.", serious=True)
    return Draws(interleaved(t), interleaved(x), weights, "direct", effective, (doubt,) * bool(failed))


class _Proposal:
    """One branch's Gaussians. `nodes` and `at_knots` are the signal at `NODE_SCORES` and `KNOT_SCORES`."""

    def __init__(self, core: Likelihood, counts: Array, prior: Prior, nodes: Array, at_knots: Array) -> None:
        self.prior = prior
        self.core, self.counts, self.nodes, self.at_knots = core, counts, nodes, at_knots
        start = locate(core, counts[None]).modes
        modes = find_modes(Cases.of(core, counts, nodes), start)
        self.modes, (self.spread, self.log_volumes) = modes.v, modes.local.precision.gaussians()

    def draw(self, count: int, seed: int) -> tuple[Array, Array, Array]:
        """The signal, the nuisance values and the log weights."""
        size = self.core.space.size
        z = normal_points(size + 1, count, seed)
        # Mirror pairs share one signal, which cancels most of the noise in how the rest depend on it.
        first = np.repeat(z[0, ::2] * np.resize([1, -1], count // 2), 2)
        scores = np.clip(WIDENING * first, KNOT_SCORES[0], KNOT_SCORES[-1])
        t = np.interp(scores, KNOT_SCORES, self.at_knots)
        steps = np.diff(self.at_knots)[np.clip(np.searchsorted(KNOT_SCORES, scores) - 1, 0, len(KNOT_SCORES) - 2)]
        nearest = np.abs(scores[:, None] - NODE_SCORES).argmin(axis=1)
        v = _between_nodes(t, self.nodes, self.modes)
        # Wider than the fit, by as much as the dimension allows, since too narrow a proposal fails unseen.
        wider = 1 + 0.35 / math.sqrt(max(size, 1))
        for node in np.arange(len(self.nodes)):
            v[:, nearest == node] += self.spread(node[None], z[1:, nearest == node])[:, 0] * wider
        with np.errstate(all="ignore"):
            log_weights = np.log(steps) + self.log_volumes[nearest] + _log_joint(self.core, self.counts, t, v)
            log_weights -= standard_normal_log_density(first) + standard_normal_log_density(z[1:]).sum(axis=0)
            log_weights += self.prior.logpdf(t)
            log_weights[scores != WIDENING * first] = -np.inf
            return t, self.core.space.values(np.where(log_weights > -np.inf, v, self.modes[:, nearest])), log_weights


def _between_nodes(t: Array, nodes: Array, modes: Array) -> Array:
    return np.array([np.interp(t, nodes, row) for row in modes]).reshape(len(modes), len(t))


def _log_joint(core: Likelihood, counts: Array, t: Array, v: Array) -> Array:
    cases, parts = Cases.of(core, counts, t), blocks(len(t), max(len(v), len(counts)))
    return np.concatenate([cases[part].log_density(v[:, part, None])[:, 0] for part in parts])
