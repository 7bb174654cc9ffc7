"""The profile likelihood, which maximizes where the marginal one integrates."""

from dataclasses import replace

import numpy as np

from mixinfer.inference.branches import best_modes
from mixinfer.inference.direct.curve import without_nuisances
from mixinfer.inference.fitting import maximize, unconverged
from mixinfer.inference.forks import mirrored
from mixinfer.inference.location import layout, locate
from mixinfer.inference.modes import find_modes
from mixinfer.inference.swelling import swollen_modes
from mixinfer.likelihood import Data, Likelihood
from mixinfer.likelihood.density import Cases
from mixinfer.results.findings import Finding
from mixinfer.results.table import Table
from mixinfer.results.tabulation import Request, tabulate
from mixinfer.support.validation import Array

ACCURACY = 1e-4  # of each fit, in log L
FURTHEST = 10  # times the guessed end
UNDERSTATED = 5.0  # a search that converges slowly has this much more to gain than its next step promises


def profile(model: Likelihood, counts: Array, request: Request) -> tuple[Table, list[Finding]]:
    """Tabulate it for one experiment."""
    data, starts = Data(counts[None]), None
    if model.large:  # it takes many variations to make a second mode that no single one shows
        null = maximize(model, data, np.clip([0.0], *model.bounds)).v
        starts = np.hstack([null, *mirrored(model, null)])
    # A third, since `profiles` triples the errors of a curve with kinks.
    return profiles(model, data, replace(request, tolerance=request.tolerance / 3), starts)


def profiles(
    model: Likelihood, data: Data, request: Request, starts: Array | None = None, first_depth: float = 0.0
) -> tuple[Table, list[Finding]]:
    """The same for several experiments, on common nodes.

    All begin at the first of the `starts`. If there are more, the first experiment tries each at every node. The first
    nodes span a guess at `first_depth`, though only the request's depth is pursued further.
    """
    location, space, size = locate(model, data.counts), model.values, len(data)
    axis, span = layout(model, data.counts, location, max(request.depth, first_depth))
    if request.may_level_off and model.large:  # far out, each fit strains many variations and takes seconds
        request = replace(request, furthest=FURTHEST * span[1])
    if not model.rows:
        return tabulate(without_nuisances(model, data.counts), axis, model.bounds, span, request), []
    rough = location.start_for_fits(model)
    known_at, known = np.empty(0), (rough if starts is None else starts[:, [0] * size])[..., None]
    shortfalls, forked, swollen = dict[float, Array](), False, list[Array]()

    def evaluate(t: Array) -> tuple[Array, Array]:
        nonlocal known_at, known, forked
        nearest = np.abs(t[:, None] - known_at).argmin(axis=1) if len(known_at) else np.zeros(len(t), dtype=int)
        cases = Cases(model, space, data[np.repeat(np.arange(size), len(t))], np.tile(t, size))
        modes, forks = best_modes(cases, known[..., nearest].reshape(space.size, -1), ACCURACY)
        for start in starts.T if starts is not None and starts.shape[1] > 1 else ():
            modes.raise_to(find_modes(cases[: len(t)], start[:, None], accuracy=ACCURACY), ACCURACY)
        if not swollen and t.max() > known_at.max(initial=0):  # such a mode gains as the signal grows
            swollen.extend(swollen_modes(cases[[t.argmax()]], modes.v[:, [t.argmax()]]))
        for start in (rough[:, :1], *swollen) if swollen else ():  # a neighbour's mode can now be either
            modes.raise_to(find_modes(cases, start, accuracy=ACCURACY), ACCURACY)
        found, short = modes.v.reshape(space.size, size, -1), modes.shortfalls.reshape(size, -1)
        known, known_at = np.dstack([known, found]) if len(known_at) else found, np.append(known_at, t)
        shortfalls.update(zip(t.tolist(), short.T, strict=True))
        forked |= any(forks) or bool(swollen)
        return modes.heights.reshape(size, -1), UNDERSTATED * (ACCURACY + np.minimum(short, 1e6))

    table = tabulate(evaluate, axis, model.bounds, span, request)
    counted = (table.depths() <= request.depth) | (table.nodes == 0)
    # Where another mode takes over there is a kink, whose error the interpolation understates.
    table = replace(table, errors=3 * table.errors) if forked else table
    return table, unconverged(np.array([shortfalls[t] for t in table.nodes.tolist()]).T[counted])
