"""The rates and the gradient of log L in compiled code, for large models. Numba caches it after the first use."""

from __future__ import annotations

from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from mixinfer.likelihood.compiled.lanes import LANES, entry
from mixinfer.likelihood.compiled.tape import Scratch, Tape, forward, log_likelihood, pack, scratch_for
from mixinfer.likelihood.graph import Graph
from mixinfer.support.validation import Array

_TAPES: WeakKeyDictionary[Graph, Tape] = WeakKeyDictionary()


class Wired(Protocol):
    """A graph with its inputs, as a Likelihood has them."""

    @property
    def graph(self) -> Graph: ...
    @property
    def constants(self) -> Array: ...
    @property
    def places(self) -> Array: ...
    @property
    def place_of_interest(self) -> int: ...
    @property
    def conditional(self) -> bool: ...


def tape_of(graph: Graph) -> Tape:
    if graph not in _TAPES:
        _TAPES[graph] = pack(graph.offsets[0], graph.layers)
    return _TAPES[graph]


@entry
def _evaluate(
    tape: Tape,
    scratch: Scratch,
    places: Array,
    interest: int,
    t: Array,
    x: Array,
    counts: Array,
    exposure: float,
    found: Array,
) -> None:
    """Fill `found` with the last layer; or, if there are `counts`, with the gradient."""
    nodes, _, pulls = scratch
    for start in range(0, len(t), LANES):
        used = min(LANES, len(t) - start)
        for lane in range(used):
            nodes[interest, lane] = t[start + lane]
        for row in range(len(places)):
            for lane in range(used):
                nodes[places[row], lane] = x[row, start + lane]
        if len(counts):
            log_likelihood(tape, scratch, counts, exposure)
        else:
            forward(tape, scratch)
        for row in range(len(found)):
            source = pulls[places[row]] if len(counts) else nodes[len(nodes) - len(found) + row]
            for lane in range(used):
                found[row, start + lane] = source[lane]


def _run(model: Wired, t: Any, x: Array, counts: Array, rows: int) -> Array:
    tape, points = tape_of(model.graph), np.size(t) if x.shape[1] == 1 else x.shape[1]
    scratch, found = scratch_for(tape), np.empty((rows, points))
    scratch.nodes[: len(model.constants)] = model.constants[:, None]
    t = np.ravel(t) + np.zeros(points)
    x = np.require(np.broadcast_to(x, (len(x), points)) if x.shape[1] != points else x, float, ["C", "W"])
    exposure = float(counts.sum()) if model.conditional else 1.0
    _evaluate(tape, scratch, model.places, model.place_of_interest, t, x, counts, exposure, found)
    return found


def parts(model: Wired, t: Any, x: Array) -> Array:
    """Each bin's background, and then each bin's signal."""
    return _run(model, t, x, np.empty(0), model.graph.layers[-1].size)


def gradient(model: Wired, counts: Array, t: Any, x: Array) -> Array:
    """Of one experiment's log L, by x."""
    return _run(model, t, x, np.array(counts, dtype=float), len(x))
