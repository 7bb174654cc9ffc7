"""Choosing the nodes: find the range of the signal, then refine until interpolation is accurate."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mixinfer.results.table import PLATEAU_SLOPE, STENCIL, ZERO_DEPTH, Axis, Table
from mixinfer.support.validation import Array

DEPTH = 42.0  # how far below its peak a curve is tabulated in full
MOST_NODES = 400  # a smooth curve needs a few dozen; this ends the refinement of one with a step
FARTHEST = 28.0  # in u: twelve decades
LARGEST_SWING = 0.045  # of log L in an end interval, as an error; just within the usual tolerance of 0.05
LOPSIDED = 5.0  # polynomials swing where an interval is this much longer than its neighbour
LARGEST_JUMP = 30.0  # of log L between nodes; larger ones could hide a peak

# From values of the signal to log L and its error, each of shape (experiments, values).
Evaluate = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Request:
    """What a table must achieve. `reach` holds values of the signal that it must cover, however unlikely."""

    tolerance: float
    depth: float = DEPTH
    reach: tuple[float, ...] = ()
    may_level_off: bool = False  # towards an infinite bound, which a Poisson likelihood never does
    furthest: float = math.inf  # no node is added beyond it
    most_nodes: int = MOST_NODES
    easing: Callable[[Table], Array] | None = None  # from the table so far, a factor on each interval's tolerance


def slack(excess_depth: Array) -> Array:
    """The factor by which a tolerance grows at `excess_depth` beyond the depth that was asked for."""
    return 1 + np.maximum(excess_depth, 0) / 2  # an error then grows far more slowly than L falls


def slack_at(t: Array, depths: Array, depth: float) -> Array:
    """The same for nodes: those just past the depth still shape the interpolation, and L(0) is always quoted."""
    # Anything from 2 to 8 serves for the 4.
    return slack(depths - np.where(t == 0, max(ZERO_DEPTH, depth), depth + 4))


def summed(parts: Sequence[Evaluate]) -> Evaluate:
    """The sum of several likelihoods."""

    def evaluate(t: Array) -> tuple[Array, Array]:
        values, errors = np.array([part(t) for part in parts]).swapaxes(0, 1)
        total = np.logaddexp.reduce(values)
        return total, (errors * np.exp(values - np.maximum(total, -1e300))).sum(axis=0)

    return evaluate if len(parts) > 1 else parts[0]


def axis_for(bounds: tuple[float, float], gaps: tuple[float, float], span: tuple[float, float]) -> Axis:
    """An axis with poles at `gaps` outside the bounds; a gap of 0 suits a bound where L vanishes."""
    return Axis(bounds[0] - gaps[0], bounds[1] + gaps[1], (span[0] + span[1]) / 2, span[1] - span[0])


def tabulate(
    evaluate: Evaluate,
    axis: Axis,
    bounds: tuple[float, float],
    span: tuple[float, float],
    request: Request,
    first_nodes: int = 12,
) -> Table:
    """Tabulate log L, starting with `first_nodes` across `span`, a guess at where it matters."""
    limits = axis.forward(np.array(bounds))
    new = first_nodes_across(axis, limits, np.clip(span, *bounds), first_nodes)
    nodes, known = np.empty(0), np.empty(0)
    while len(new):
        fresh = np.where(new <= limits[0], bounds[0], np.where(new >= limits[1], bounds[1], axis.backward(new)))
        found = np.array(evaluate(fresh))
        known = np.concatenate([known, found], axis=2) if len(nodes) else found
        nodes, order = np.unique(np.concatenate([nodes, fresh]), return_index=True)
        known = known[:, :, order]
        usable = np.isfinite(known[0]).all(axis=0)
        if usable.sum() <= STENCIL:
            new = _between(axis.forward(nodes), usable)
            continue
        table = Table(axis, bounds, nodes[usable], known[0][:, usable], known[1][:, usable], request.depth)
        between, noise = table.interpolation_errors()
        wanted = np.concatenate([_splits(table, between, noise, request), extensions(table, limits, request)])
        # Where L vanishes from some point on, close in on that point instead of going past it.
        tried = axis.forward(nodes)
        walls = tried[~usable]
        for wall in walls[(walls < table.u[0]) | (walls > table.u[-1])]:
            edge = table.u[0] if wall < table.u[0] else table.u[-1]
            wanted = np.where((wanted - wall) * (wall - edge) >= 0, (edge + wall) / 2, wanted)
        # Close to a bound, distinct values of u can round to one node.
        wanted = np.unique(wanted)
        rounded = axis.forward(np.clip(axis.backward(wanted), *bounds))
        unseen = np.isfinite(rounded) & (np.abs(rounded[:, None] - tried[np.isfinite(tried)]).min(axis=1) > 1e-11)
        new = wanted[unseen & (len(nodes) < request.most_nodes)]
    return replace(table, errors=_total_errors(table, between, noise, request))


def _total_errors(table: Table, between: Array, noise: Array, request: Request) -> Array:
    """Each node's own error plus that of the interpolation beside it."""
    # An interval that is all far below the peak must not spoil the error of the node at 0.
    # `noise` is the worst case, in which the nodes' errors alternate in sign; a third of it is put down to them.
    intervals = np.array([between, between - noise / 3]).clip(0) * (_interval_depths(table) <= request.depth)
    padded = np.zeros((*intervals.shape[:2], intervals.shape[2] + 2))
    padded[..., 1:-1] = intervals
    with_noise, without = np.maximum(padded[..., 1:], padded[..., :-1])
    deep = (table.depths() > request.depth) & (table.nodes != 0)
    allowed = np.where(deep, request.tolerance * slack(table.depths() - request.depth), 0)
    return np.maximum(table.errors + np.maximum(without, allowed), with_noise)


def first_nodes_across(axis: Axis, limits: Array, span: Array, count: int) -> Array:
    start, stop = axis.forward(span)
    if math.isinf(start) or math.isinf(stop):  # the span touches a bound where L vanishes
        margin = 1e-3 * (span[1] - span[0])  # not on the bound, where u is infinite
        inner = axis.forward(span + np.array([margin, -margin]))
        start, stop = np.where(np.isinf([start, stop]), inner, [start, stop])
    even = np.linspace(-1, 1, count)
    # Interpolation is weakest at the ends, so the nodes crowd there a little.
    u = start + (stop - start) * (1 + (even + np.sin(even * np.pi / 2)) / 2) / 2
    u[[0, -1]] = start, stop
    if -np.inf < limits[0] < start:  # L(0) is always wanted
        gap = start - limits[0]
        steps = math.ceil(math.log(1 + gap / (u[1] - u[0]), 3))  # steps that triple: few, and not yet `LOPSIDED`
        way_down = start - gap * (3.0 ** np.arange(1, steps) - 1) / (3.0**steps - 1)
        # A first node that is nearly on the bound would be its twin, and magnify noise.
        u = np.concatenate([limits[:1], way_down, u if gap > 0.3 * (u[1] - u[0]) else u[1:]])
    return u


def _between(u: Array, usable: Array) -> Array:
    if not usable.any() or len(u) > MOST_NODES:
        raise ValueError("The likelihood is zero or undefined at the values of the signal that were tried.")
    return ((u[1:] + u[:-1]) / 2)[usable[1:] | usable[:-1]]


def _interval_depths(table: Table) -> Array:
    depths = table.depths()
    return np.minimum(depths[:, 1:], depths[:, :-1])


def _splits(table: Table, between: Array, noise: Array, request: Request) -> Array:
    """The middles of the intervals that are too coarse."""
    depths = _interval_depths(table)
    allowed, lengths = request.tolerance * slack(depths - request.depth), np.diff(table.u)
    allowed = allowed * request.easing(table) if request.easing else allowed
    coarse = between - noise / 3 > allowed
    jumps = np.abs(np.diff(table.values, axis=1))
    # Where log L hardly moves beyond its own error, more nodes would only trace the noise.
    around = np.concatenate([jumps[:, :1], jumps, jumps[:, -1:]], axis=1)
    coarse &= around[:, 2:] + around[:, :-2] > np.minimum(30 * np.maximum(table.errors[:, 1:], table.errors[:, :-1]), 1)
    coarse |= (depths < 10) & (jumps > LARGEST_JUMP)  # near the peak, where limits and evidence are decided
    # A long interval at either end magnifies the nodes' noise, which a node in its middle cures.
    ends = [0, -1]
    swinging = (between > np.maximum(3 * allowed, LARGEST_SWING)) & (depths <= request.depth)
    coarse[:, ends] |= swinging[:, ends] & (lengths[ends] > 0.7 * lengths[[1, -2]])  # unless it is short already
    split = coarse.any(axis=0)
    return middles(table.u, split)


def middles(u: Array, split: Array) -> Array:
    """Of the intervals to `split`, and of those that would then be far longer than a neighbour."""
    lengths = np.diff(u)
    after = np.where(split, lengths / 2, lengths)
    lopsided = lengths > LOPSIDED * np.minimum(np.append(np.inf, after[:-1]), np.append(after[1:], np.inf))
    return (u[:-1] + lengths / 2)[split | lopsided]


def extensions(table: Table, limits: Array, request: Request) -> Array:
    """Further nodes on each side where the curve has not yet fallen far enough."""
    depths, extra = table.depths(), []
    top = table.u[table.values.argmax(axis=1)]
    reach = table.axis.forward(np.array(request.reach)) if request.reach else np.empty(0)
    for end, inner, outward in ((0, 1, -1), (-1, -2, 1)):
        edge, step = table.u[end], abs(table.u[end] - table.u[inner])
        if edge == limits[end]:
            continue
        distance = np.abs(edge - top)
        fall = (depths[:, end] - depths[:, inner]) / step
        # A slow tail carries weight under a flat prior even when it is low.
        # Where it falls by under 3 for each unit of u, the prior's e^u takes back a third of that or more.
        slow_tail = np.where(np.isinf(table.bounds[end]) & (fall < 3), distance, 0)
        missing = request.depth + slow_tail - depths[:, end]
        behind = (np.abs(table.u - edge) <= max(3, step * 1.01)).nonzero()[0]
        # Level over 3 units of u, a factor of 20, in a table at least twice as long.
        plateau = (np.ptp(table.u) > 6) & (np.ptp(depths[:, behind], axis=1) < PLATEAU_SLOPE)
        plateau &= request.may_level_off or math.isfinite(table.bounds[end])
        open_rows = (missing > 0) & ~plateau & (distance < FARTHEST)
        short = ((reach - edge) * outward)[np.isfinite(reach)].max(initial=0)
        if open_rows.any() or short > 0:
            needed = max((missing / np.maximum(fall, 1e-9))[open_rows].max(initial=0), short)
            offsets = min(step, 2.5) * np.array([1.0, 2.5, 4.75])  # each step is half as long again, so not `LOPSIDED`
            count = min(np.searchsorted(offsets, needed) + 1, 3)
            further = edge + outward * offsets[:count]
            near_limit = (limits[end] - further) * outward < step / 3  # a node so near the bound would be its twin
            extra.append(np.where(near_limit, limits[end], further))
    wanted = np.concatenate([np.empty(0), *extra])
    if request.furthest >= table.bounds[1]:
        return wanted
    last = float(table.axis.forward(np.array(request.furthest)))
    return (
        np.minimum(wanted, last)
        if last > table.u[-1] + 0.1 or request.furthest in request.reach
        else wanted[wanted < table.u[-1]]
    )
