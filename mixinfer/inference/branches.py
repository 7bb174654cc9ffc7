"""The sides of a model's forks: their modes, and the branches of the model in which each fork keeps to one."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from mixinfer.inference.forks import Fork, deepest, find_forks
from mixinfer.inference.modes import Modes, find_modes
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import Cases
from mixinfer.likelihood.space import Space
from mixinfer.support.validation import Array

MOST_BRANCHES = 16  # each is a whole integral


def other_sides(
    cases: Cases, v: Array, forks: Sequence[Fork], accuracy: float, *, holding: bool = False
) -> tuple[Array, Array, Modes]:
    """From each case's mode, a search on each other side of each fork: the case's number, the fork's, and the mode.

    `holding` keeps the other forks where they are.
    """
    model, space, x = cases.model, cases.space, cases.space.values(v)
    parameters, rows = {each.name: each for each in model.parameters}, [model.slices[each.name].start for each in forks]
    searches = []
    for number, (fork, row) in enumerate(zip(forks, rows, strict=True)):
        for lower, upper in fork.sides(model):
            middle = parameters[fork.name].within(lower, upper).bounded_prior.quantile(np.array(0.0))
            for case, value in enumerate(x[row]):
                # A search that began at 0 can have stopped in the dip itself.
                undecided = abs(value) < 0.01 and fork.dips == (0,) and not holding
                if undecided or not lower <= value < upper:
                    start = middle if fork.ratio is None or undecided else -value * fork.ratio ** np.sign(value)
                    searches.append((case, number, start if lower < start < upper else middle, lower, upper))
    numbers, which, *values = np.array(searches).reshape(-1, 5).T
    numbers, which, every = numbers.astype(int), which.astype(int), np.arange(len(numbers))
    own, box, starts = np.array(rows)[which], np.repeat(space.box, len(numbers), axis=2), v[:, numbers]
    if holding:
        box[:, rows] = starts[rows]
    starts[own, every], *ends = (_coordinates(space, x[:, numbers], own, each) for each in values)
    for side, end in enumerate(ends):
        box[side, own, every] = np.where(values[1 + side] != space.domain[side, own, 0], end, space.box[side, own, 0])
    return numbers, which, find_modes(cases[numbers], starts, accuracy=accuracy, box=box)


@np.errstate(all="ignore")
def _coordinates(space: Space, x: Array, rows: Array, values: Array) -> Array:
    """Of one value in each column's row."""
    x[rows, np.arange(len(rows))] = values
    return space.coordinates(x)[rows, np.arange(len(rows))]


def best_modes(cases: Cases, start: Array, accuracy: float) -> tuple[Modes, list[list[Fork]]]:
    """The modes that no change of one fork's side can beat, and each case's forks."""
    modes = find_modes(cases, start, accuracy=accuracy)
    each_case = find_forks(cases, modes.v)
    forks, active = deepest(each_case), np.flatnonzero(list(map(len, each_case)))
    for _ in range(2 * len(forks)):
        numbers, _, others = other_sides(cases[active], modes.v[:, active], forks, max(accuracy, 1e-3))
        order = np.lexsort((-others.heights, numbers))
        best = order[np.unique(numbers[order], return_index=True)[1]]
        best = best[others.heights[best] > modes.heights[active[numbers[best]]] + accuracy]
        if not len(active := active[numbers[best]]):
            break
        modes.update(active, find_modes(cases[active], others.v[:, best], accuracy=accuracy))
    return modes, each_case


def affordable(forks: Sequence[Fork]) -> list[Fork]:
    """The first, as long as they make at most `MOST_BRANCHES`."""
    counts = np.cumprod([len(each.dips) + 1.0 for each in forks])
    return [each for each, count in zip(forks, counts, strict=True) if count <= MOST_BRANCHES]


def branches(model: Likelihood, forks: Sequence[Fork]) -> list[Likelihood]:
    """One model for each choice of sides. Their marginal likelihoods add up to the whole."""
    if not forks:
        return [model]
    parameters = {each.name: each for each in model.parameters}
    choices = [[parameters[fork.name].within(*side) for side in fork.sides(model)[::-1]] for fork in forks]
    return [model.with_parameters(choice) for choice in itertools.product(*choices)]
