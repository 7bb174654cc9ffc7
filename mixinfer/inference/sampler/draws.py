"""The joint posterior of the signal and the nuisance parameters, from the compiled chains."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.special import ndtri

from mixinfer.inference.effort import Effort
from mixinfer.inference.fitting import freed
from mixinfer.inference.sampler.chains import Chains, in_threads, missed_modes, start_chains
from mixinfer.inference.sampler.links import Links
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.compiled.lanes import LANES
from mixinfer.likelihood.density import Cases, blocks
from mixinfer.priors import Prior
from mixinfer.results.draws import ENOUGH_EFFECTIVE, Draws
from mixinfer.results.findings import Finding
from mixinfer.support.progress import progress_bar
from mixinfer.support.threads import one_thread
from mixinfer.support.validation import Array

GROUPS = 2  # of chains; fixed, so that the number of cores decides nothing
DRAWS, FEWEST_DRAWS = 256, 32  # in each chain
MOST_NUMBERS = 8_000_000  # in all the draws
WANTED_EFFECTIVE = 600  # for the worst parameter, whose estimate is the lowest of many noisy ones
FEWEST_EFFECTIVE = 200  # with fewer, the chains disagree by more than half of that parameter's own spread
WARM_UP_COST, USUAL_COST, MOST_COST = 5e7, 2.5e9, 3e10  # for each group, in about nanoseconds


def chain_draws(model: Likelihood, counts: Array, prior: Prior | None, effort: Effort) -> Draws:
    """With a flat `prior` on the signal for None."""
    whole, x = freed(model, counts, prior)
    own = whole.slices[model.interest].start
    with one_thread(), progress_bar(description="Sampling the posterior", show=effort.progress) as bar:
        links = Links(whole, counts, np.zeros(1), x)
        cases = Cases.of(whole, counts, np.zeros(GROUPS), links)
        groups = start_chains(cases, links.coordinates(x), [[effort.seed, 0, k] for k in range(GROUPS)])
        in_threads(lambda each: each.warm_up(WARM_UP_COST), groups)
        kept = int(np.clip(MOST_NUMBERS // (GROUPS * LANES * links.size) // 2 * 2, FEWEST_DRAWS, DRAWS))
        moves, cost = max(kept, 100), groups[0].cost
        while True:
            v = _run(groups, moves, kept)
            bar.update()
            effective = effective_draws(v)
            usable = effective.min() >= FEWEST_EFFECTIVE and effective[own] >= ENOUGH_EFFECTIVE
            limit = USUAL_COST if usable else MOST_COST
            if effective.min() >= min(WANTED_EFFECTIVE, v[0].size / 2.5) or moves * cost > limit / 2:
                break
            limit = max(USUAL_COST, min(limit, 3 * moves * cost))
            # Half as much again as seems needed; but at most eightfold, as a poor run's count is rough.
            moves = int(min(moves * np.clip(1.5 * WANTED_EFFECTIVE / effective.min(), 2, 8), limit / cost))
            # A longer run deserves better tuning, which also frees the chains that stuck.
            in_threads(partial(Chains.warm_up, least_cost=moves * cost / 2), groups)
    x = v.reshape(links.size, -1)
    for part in blocks(x.shape[1], len(x) // 10):
        x[:, part] = links.values(x[:, part])
    findings = missed_modes(groups)
    if not effective.min() >= ENOUGH_EFFECTIVE:
        worst = f"{whole.rows[effective.argmin()]} has only {effective.min():.0f} effective draws"
        message = f"The chains disagree: {worst}. Look for extreme variations."
        findings.append(
            Finding("chains", f"{worst}, so its pull and impact are rough." if usable else message, not usable)
        )
    others = {row: index for index, row in enumerate(whole.rows)}
    weights, rest = np.full(x.shape[1], 1 / x.shape[1]), x[[others[row] for row in model.rows]]
    return Draws(x[own].copy(), rest, weights, "sampler", float(effective[own]), tuple(findings), GROUPS * LANES)


def _run(groups: list[Chains], moves: int, kept: int) -> Array:
    """Coordinates of shape (rows, chains, draws)."""
    parts = in_threads(lambda each: each.run(1, moves, kept)[1], groups)
    return np.ascontiguousarray(np.concatenate(parts, axis=2).transpose(1, 2, 0))


def effective_draws(v: Array) -> Array:
    """For each row: how many independent draws would give means as alike as those of the chains' halves.

    Poor rows are judged by their normal scores, as in Vehtari et al. (2021), since a long tail swamps any mean.
    """
    effective = _by_halves(v)
    poor = v[effective < WANTED_EFFECTIVE]
    ranks = poor.reshape(len(poor), v[0].size).argsort(axis=1).argsort(axis=1)
    effective[effective < WANTED_EFFECTIVE] = _by_halves(ndtri((ranks + 0.5) / v[0].size).reshape(poor.shape))
    return effective


def _by_halves(v: Array) -> Array:
    means = v.reshape(len(v), 2 * v.shape[1], v.shape[2] // 2).mean(axis=2)
    ratios = v.var(axis=(1, 2)) / np.maximum(means.var(axis=1, ddof=1), 1e-300)
    return np.minimum(np.nan_to_num(ratios) * means.shape[1], v.shape[1] * v.shape[2])
