"""How many more moves each node's chains should make, so that the curve meets its tolerance at least cost."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mixinfer.inference.effort import TOLERANCES, Effort
from mixinfer.inference.sampler.scores import MeanScore
from mixinfer.results.table import ZERO_DEPTH, Table
from mixinfer.support.validation import Array

ERRORS_PER_SD = 3.0  # with the spread of 16 chains for the sd, this is exceeded once in about 100 times
UNSEEN = 0.2  # of the aim: an allowance for what the chains' spread cannot show, such as a short warm-up
LIMIT_SCATTER = 0.03  # the relative sd of a 95% limit, for each unit of the acceptable error
EVIDENCE_SCATTER, EVIDENCE_DEPTH = 0.22, 12.5  # the same for log L(peak)/L(0), while that is short of 5σ
MARGIN = 0.9  # on the error that a round aims at, since the errors are noisy themselves
USUAL_COST, MOST_COST = 7e8, 1.2e11  # up to the first it works towards the aim; the second is two minutes of one core
UNMIXED = 8  # chains that disagree state the variance of 2 chains and not of 16, which more moves should cure
MOST_GROWTH, ROUND_COST = 6, 2e9  # of a node in one round, since a short run's variance is only rough


def allowance(table: Table) -> Array:
    """The factor on the tolerance at each of the table's nodes. Past the depth asked for, it hardly binds."""
    depths = table.depths()[0]
    counted = depths <= np.where(table.nodes == 0, max(ZERO_DEPTH, table.depth), table.depth)
    # Looser beyond the peak, where a deep node shapes no limit, than on the way to L(0).
    return table.allowance()[0] * np.where(counted, 1, np.where(table.nodes < table.nodes[depths.argmin()], 3, 30))


def _demands(table: Table, weights: Array, effort: Effort) -> Array:
    """Each row's product with the nodes' variances must come to at most 1, for an acceptable error."""
    acceptable, unseen = effort.acceptable("sampler"), UNSEEN * effort.aim("sampler")
    rows = [
        ERRORS_PER_SD * weights / ((acceptable - unseen) * allowance(table)[:, None]),
        _limit_response(table) @ weights / (LIMIT_SCATTER * acceptable),
    ]
    zero = np.abs(table.nodes).argmin()
    if table.nodes[0] <= 0 and table.depths()[0, zero] < EVIDENCE_DEPTH:
        rows.append(weights[zero] / (EVIDENCE_SCATTER * acceptable))
    return np.vstack(rows) ** 2


def _limit_response(table: Table) -> Array:
    """The relative change of the 95% limit under a flat prior, for a unit change of log L at each node."""
    t, heights = table.nodes, np.exp(-table.depths()[0])
    masses = heights * np.gradient(t) * (t >= 0)
    above = np.searchsorted(np.cumsum(masses), 0.95 * masses.sum()).clip(0, len(t) - 1)
    if table.bounds[0] == -math.inf or not t[above] > 0:
        return np.zeros(len(t))
    return masses * (0.95 - (np.arange(len(t)) < above)) / (heights[above] * t[above])


def further_moves(
    nodes: Sequence[MeanScore], table: Table, weights: Array, effort: Effort
) -> list[tuple[MeanScore, int]]:
    """Nodes with their moves, the costliest first. `weights` lead from the nodes' mean scores to the `table`."""
    moves, costs, variances = np.array([(each.moves, each.chains.cost, each.variance) for each in nodes]).T
    aim, acceptable, spent = effort.aim("sampler"), effort.acceptable("sampler"), sum(each.spent for each in nodes)
    demands, unseen = _demands(table, weights, effort), UNSEEN * aim
    unit = variances * moves / np.where([each.mixed for each in nodes], 1, UNMIXED)
    best = np.sqrt(demands.max(axis=0) * unit / costs) + 1e-300  # Neyman's allocation
    best *= (demands @ (unit / best)).max()
    # It goes further than it must, and towards the aim, as far as the usual cost allows.
    gain = np.clip(USUAL_COST / (best @ costs + 1), 1, ((acceptable - unseen) / (aim - unseen)) ** 2)
    loads, worst = demands @ variances, table.error(table.depth)[0]
    if (
        spent > min(MOST_COST * min(TOLERANCES["sampler"][1] / acceptable, 2) ** 2, effort.budget)
        or loads.max() < 0.1  # where the noise is already small, it is the interpolation that is in error
        or (loads.max() * min(gain, 1 + 9 * (spent < 0.7 * USUAL_COST)) <= 1 and worst <= acceptable)
    ):
        return []
    # The nodes that add most to the worst error grow in any case, so that each round makes progress.
    wanted, culprits = best * gain / MARGIN**2, demands[loads.argmax()] * variances
    wanted = np.where(culprits > 0.5 * culprits.max(), np.maximum(wanted, 1.4 * moves), wanted)
    more = np.minimum(np.minimum(wanted, MOST_GROWTH * moves) - moves, ROUND_COST / costs + 8)
    # A run of a few moves, or one that adds under 15%, would change the error by less than its own noise.
    return [(nodes[k], max(math.ceil(more[k]), 16)) for k in np.argsort(-more * costs) if wanted[k] > 1.15 * moves[k]]
