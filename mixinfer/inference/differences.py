"""How the rates change as each parameter moves. Differences need no formula but that of the rates themselves."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mixinfer.inference.precision import BinwisePrecision, NormalizedPrecision, Precision
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import blocks
from mixinfer.support.validation import Array

MOST_NUMBERS = 2_000_000  # in one array of points


@dataclass(frozen=True)
class Differences:
    """The background and the signal, on the first axis, before any floor. The cases are on the last.

    Where the model's reach holds the totals, `shifts` has the change of their logarithms for each row's step, with
    shape (rows, totals, cases), and `responses` the rates' slopes by those, with shape (bins, totals, cases).
    """

    model: Likelihood
    steps: Array  # (rows, cases)
    centre: Array  # (2, bins, cases)
    up: Array  # (2, bins, columns, cases): the rise over a step forwards
    down: Array  # and over the step before
    shifts: Array | None = None
    responses: Array | None = None

    @classmethod
    def of(cls, model: Likelihood, t: Array, events: Array, x: Array, steps: Array) -> Differences:
        """`x` has shape (rows, cases, 3): at the centre, a step up and a step down."""
        reach, (size, cases, _), bins = model.reach, x.shape, len(model.bins)
        columns, plain = len(reach.owners), len(reach.wide) if reach.holds_totals else len(reach.owners)
        moved = np.empty((2, bins, 2, columns, cases))
        centre = np.array(model.parts(np, t, x[..., 0]))
        for block in blocks(cases, 2 * plain * max(size, bins)):
            for first in range(0, plain, width := max(MOST_NUMBERS // (2 * size or 1), 1)):
                points = _points(model, x[:, block], first, min(first + width, plain))
                found = model.parts(np, np.tile(t[block], 2 * points.shape[2]), points.reshape(size, -1))
                for part in range(2):
                    moved[part, :, :, first : first + points.shape[2], block] = found[part].reshape(
                        bins, *points.shape[1:]
                    )
        totals: tuple[Array, ...] = ()
        if reach.holds_totals:
            moved[:, :, :, plain:], *found_totals = _with_totals_held(model, t, x, centre)
            totals = found_totals[0], found_totals[1] * (events if model.conditional else 1)
        if model.conditional:
            centre, moved = centre * events, moved * events
        return cls(
            model, steps, centre, moved[:, :, 0] - centre[:, :, None], centre[:, :, None] - moved[:, :, 1], *totals
        )

    def combined(self, background: Array | None = None, signal: Array | None = None) -> tuple[Array, Array]:
        """The first and the second derivative of the rates, whose two parts may have weights for each bin."""
        up, down = (
            each[0] + each[1]
            if background is None or signal is None
            else each[0] * background[:, None] + each[1] * signal[:, None]
            for each in (self.up, self.down)
        )
        steps = self.model.reach.by_column(self.steps)
        return (up + down) / (2 * steps), (up - down) / steps**2

    def by_row(self, pulls: Array, slopes: Array) -> Array:
        """The gradient, from each bin's pull on its rate."""
        gradient = self.model.reach.by_row(pulls[:, None] * slopes)
        if self.shifts is not None and self.responses is not None:
            gradient += (self.shifts * (pulls[:, None] * self.responses).sum(axis=0)).sum(axis=1) / self.steps
        return gradient

    def precision(self, slopes: Array, roots: Array, stiffness: Array) -> Precision:
        """`roots` are those of each bin's weight, with shape (bins, cases)."""
        reach, common = self.model.reach, (np.ascontiguousarray((slopes * roots[:, None]).T), stiffness.T)
        if self.shifts is not None and self.responses is not None:
            shifts = (self.shifts / self.steps[:, None]).transpose(2, 0, 1)
            return NormalizedPrecision(*common, reach, shifts, (self.responses * roots[:, None]).T)
        return BinwisePrecision(*common, reach) if len(reach.wide) < reach.size else Precision(*common)


def _points(model: Likelihood, x: Array, first: int, stop: int) -> Array:
    """Shape (rows, 2, columns, cases): the centre, with the rows of each of these columns moved up, and down."""
    points = np.empty((len(x), 2, stop - first, x.shape[1]))
    points[...] = x[:, None, None, :, 0]
    columns = model.reach.columns
    rows = np.flatnonzero((columns >= first) & (columns < stop))
    points[rows, :, columns[rows] - first] = x[rows, :, 1:].swapaxes(1, 2)
    return points


def _with_totals_held(model: Likelihood, t: Array, x: Array, centre: Array) -> tuple[Array, Array, Array]:
    graph, reach, bins, cases = model.graph, model.reach, len(model.bins), len(t)
    central = graph.fill(model.nodes(t, x[..., 0]))
    held = {index: central[graph.offsets[index] : graph.offsets[index + 1]] for index in graph.totals}

    def evaluate(points: Array, totals: dict[int, Array]) -> tuple[Array, Array]:
        copies = points.shape[1] // cases
        nodes = model.nodes(np.tile(t, copies), points)
        graph.fill(nodes, {index: np.tile(values, copies) for index, values in totals.items()})
        return nodes, graph.layers[-1].evaluate(np, nodes).reshape(2, bins, -1)

    points = _points(model, x, len(reach.wide), len(reach.owners))
    nodes, moved = evaluate(points.reshape(len(x), -1), held)
    shifts, responses = [], []
    for index, term_bins in graph.totals.items():
        layer = graph.layers[index]
        terms = (layer.coefficients[:, None] * nodes[layer.first] * nodes[layer.second]).reshape(-1, *points.shape[1:])
        own = np.zeros((len(x) + 1, layer.size, cases))
        rows = reach.owners[len(reach.wide) :, term_bins].T
        np.add.at(own, (rows, layer.targets[:, None]), (terms[:, 1] - terms[:, 0]) / 2)
        shifts.append(own[:-1] * held[index])
        for total in range(layer.size):  # the rates are linear in each
            doubled = held | {index: held[index] * (1 + (np.arange(layer.size) == total))[:, None]}
            responses.append((evaluate(x[..., 0], doubled)[1] - centre).sum(axis=0))
    return moved.reshape(2, bins, *points.shape[1:]), np.concatenate(shifts, axis=1), np.stack(responses, axis=1)
