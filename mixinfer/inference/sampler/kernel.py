"""Hamiltonian Monte Carlo for sixteen chains at once, in compiled code.

A chain's position z is nearly standard normal. The metric's layers turn it into a step, the step gives coordinates,
and their links give the values that the model's layers read.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from mixinfer.inference.sampler.links import FLAT, GAMMA, NORMAL, TABLE_POINTS, TABLE_REACH, TABULATED
from mixinfer.likelihood.compiled.lanes import LANES, entry, exp, if_less, inner, lanes, load, log, softplus, store
from mixinfer.likelihood.compiled.tape import Scratch, Tape, backward, forward, log_likelihood
from mixinfer.support.validation import Array

MOST_STEPS = 16  # in a typical trajectory; at a steep wall, smaller steps only help by going less far
STEEP = 5.0  # a gradient that a standard normal hardly ever has
SHORTER, LONGER = 2.5, 7.0  # how fast the chance of a step falls, as powers of its ratio to the usual one
FLIPS_AT_ONCE = 8  # between two trajectories; more would cost more than the trajectory


class Target(NamedTuple):
    """The density that the chains sample. `scored` holds the nodes by which its derivative is wanted."""

    tape: Tape
    scratch: Scratch
    counts: Array
    exposure: float
    places: Array
    scored: Array
    links: Array
    tables: Array
    metric: Tape
    steps: Scratch


class Flips(NamedTuple):
    """Moves between two modes. One adds its `shifts` to the coordinates, and scales the step of its own row.

    A soft gate at the row's `dip` gives each side to one of the two, so that together they cover the density once.
    """

    rows: Array
    shifts: Array  # (flips, rows)
    ratios: Array
    dips: Array
    gates: Array  # the gate's slope before the flip


class Jumps(NamedTuple):
    """Metropolis steps in one row of the position at a time, with the sds `widths`.

    A steep wall narrows a row's steps everywhere, so that trajectories alone would leave it where it started.
    """

    rows: Array
    widths: Array


class State(NamedTuple):
    """Arrays whose last axis holds the chains."""

    position: Array
    forces: Array  # the gradient by z, then the scores, then the log density itself
    offsets: Array  # the coordinates are offsets + scales · step
    scales: Array
    flipped: Array
    momenta: Array
    trial: Array  # as `forces`, at the point last evaluated
    slopes: Array  # dx/du, and then the priors' gradient
    squares: Array  # of the gradient, summed over the moves
    spare: Array


@inner
def _link(link: Any, tables: Array, u: Any, spare: Array) -> tuple[Any, Any, Any, Any]:
    """The value, its derivative, the log density of the coordinate, and its derivative."""
    y, slope, density, force = u, lanes(1.0), lanes(0.0), lanes(0.0)
    if link.low > -math.inf:
        above = (u - link.low) * (1 / link.softness)
        soft, slope = softplus(above)
        y, density, force = link.low + link.softness * soft, above - soft, (1.0 - slope) * (1 / link.softness)
    if link.high < math.inf:
        soft, share = softplus((u - link.high) * (1 / link.softness))
        y, slope = y - link.softness * soft, slope - share
        density, force = density - soft, force - share * (1 / link.softness)
    if link.least > link.low or link.most < link.high:
        density = if_less(y, link.least, -math.inf, if_less(link.most, y, -math.inf, density))
    if link.kind == NORMAL:
        return link.centre + link.scale * y, link.scale * slope, density - 0.5 * y * y, force - y * slope
    if link.kind == GAMMA:
        root, exponent = link.scale * y, link.power * link.shape - 1
        log_root, rate = log(root), slope / y
        ratio = root * root if link.power == 2 else exp(link.power * log_root)
        density += exponent * log_root - link.shape * (ratio - 1.0)
        force += (exponent - link.power * link.shape * ratio) * rate
        return link.centre * ratio, link.centre * link.power * ratio * rate, density, force
    rising = exp(y)
    sinh, cosh = 0.5 * (rising - 1.0 / rising), 0.5 * (rising + 1.0 / rising)
    sinh = if_less(y * y, 1e-8, y, sinh)
    if link.kind == FLAT:
        density, force = density + log(cosh), force + slope * sinh / cosh
    elif link.kind == TABULATED:
        store(spare, 0, u)
        for lane in range(LANES):
            distance = (spare[0, lane] - tables[link.table, 0]) / tables[link.table, 1]
            per_unit = (TABLE_POINTS - 1) / (2 * TABLE_REACH)
            at = (math.asinh(distance) + TABLE_REACH) * per_unit
            spare[0, lane], spare[1, lane] = -math.inf, 0.0
            if 0 <= at < TABLE_POINTS - 1:
                before = tables[link.table, 2 + int(at)]
                rise = tables[link.table, 3 + int(at)] - before
                spare[0, lane] = before + rise * (at - int(at))
                spare[1, lane] = rise * per_unit / (tables[link.table, 1] * math.hypot(1.0, distance))
        density, force = load(spare, 0), load(spare, 1)
    return link.centre + link.scale * sinh, link.scale * cosh * slope, density, force


@inner
def _evaluate(target: Target, flips: Flips, state: State) -> Any:
    """The log density at the position in the metric's inputs. It fills `state.trial`."""
    size, (steps, _, step_pulls), (nodes, _, pulls) = len(target.places), target.steps, target.scratch
    offsets, scales, slopes, trial, last = state.offsets, state.scales, state.slopes, state.trial, len(steps) - size
    links, tables, places, spare = target.links, target.tables, target.places, state.spare
    forward(target.metric, target.steps)
    total = lanes(0.0)
    for row in range(size):
        u = load(offsets, row) + load(scales, row) * load(steps, last + row)
        value, slope, density, force = _link(links[row], tables, u, spare)
        store(nodes, places[row], value)
        store(slopes, row, slope)
        store(slopes, size + row, force)
        total += density
    for flip in range(len(flips.rows)):
        row, gate = flips.rows[flip], flips.gates[flip] * (1.0 - 2.0 * load(state.flipped, flip))
        u = load(offsets, row) + load(scales, row) * load(steps, last + row)
        soft, share = softplus(gate * (flips.dips[flip] - u))
        total += load(state.flipped, flip) * math.log(abs(flips.ratios[flip])) - soft
        store(slopes, size + row, load(slopes, size + row) + gate * share)
    total += log_likelihood(target.tape, target.scratch, target.counts, target.exposure)
    for row in range(size):
        force = load(pulls, places[row]) * load(slopes, row) + load(slopes, size + row)
        store(step_pulls, last + row, force * load(scales, row))
    backward(target.metric, target.steps)
    for row in range(size):
        store(trial, row, load(step_pulls, 1 + row))
    for index in range(len(target.scored)):
        store(trial, size + index, load(pulls, target.scored[index]))
    store(trial, len(trial) - 1, total)
    return total


@inner
def _uniform(rng: Any, spare: Array) -> Any:
    for lane in range(LANES):
        spare[0, lane] = rng.random()
    return load(spare, 0)


@inner
def _accept(target: Target, state: State, threshold: Any, change: Any) -> None:
    """Move the chains in which the threshold is below the change to the point last evaluated."""
    position, forces, trial, steps = state.position, state.forces, state.trial, target.steps.nodes
    for row in range(len(position)):
        store(position, row, if_less(threshold, change, load(steps, 1 + row), load(position, row)))
        store(steps, 1 + row, load(position, row))
    for row in range(len(forces)):
        store(forces, row, if_less(threshold, change, load(trial, row), load(forces, row)))


@inner
def _toggle(flips: Flips, state: State, flip: int, chosen: Any) -> None:
    """Flip the chains for which `chosen` is 1."""
    change = chosen * (1.0 - 2.0 * load(state.flipped, flip))
    flipped, offsets, shifts = load(state.flipped, flip) + change, state.offsets, flips.shifts
    store(state.flipped, flip, flipped)
    store(state.scales, flips.rows[flip], 1.0 + flipped * (flips.ratios[flip] - 1.0))
    for row in range(len(offsets)):
        store(offsets, row, load(offsets, row) + change * shifts[flip, row])


@inner
def _jump(target: Target, flips: Flips, state: State, rng: Any, row: int, width: float) -> None:
    for lane in range(LANES):
        target.steps.nodes[1 + row, lane] += width * rng.standard_normal()
    change = _evaluate(target, flips, state) - load(state.forces, len(state.forces) - 1)
    _accept(target, state, log(_uniform(rng, state.spare)), change)


@inner
def _log_steepness(forces: Array, size: int) -> Any:
    steepest = lanes(STEEP**2)
    for row in range(size):
        square = load(forces, row) * load(forces, row)
        steepest = if_less(steepest, square, square, steepest)
    return 0.5 * log(steepest * STEEP**-2)


@inner
def _log_chance_of_step(excess: Any) -> Any:
    """The log density of a step's logarithm, from its excess over the usual one at that point."""
    return if_less(excess, 0.0, SHORTER * excess, -LONGER * excess)


@inner
def _trajectory(target: Target, flips: Flips, state: State, rng: Any, usual: float, count: int, sums: Array) -> Any:
    """One move. It adds the mean of the forces along it to `sums`, and gives its mean chance of acceptance.

    Each point counts by its own chance, and the start makes up the rest (Nishimura and Dunson 2020). That is as valid
    as the end point alone, and averages out the fast oscillations in the directions that the data pin.

    The step is random, and shorter where the gradient is steep; else a chain would stick in a narrow place, and its
    gradient there would swamp the mean. The chance of that step at either end enters the acceptance.
    """
    momenta, forces, trial, steps = state.momenta, state.forces, state.trial, target.steps.nodes
    size, start, chances, change = len(momenta), load(forces, len(forces) - 1), lanes(0.0), lanes(0.0)
    share, length = _uniform(rng, state.spare), log(_uniform(rng, state.spare))
    excess = if_less(share, LONGER / (SHORTER + LONGER), length / SHORTER, length / -LONGER)
    log_step = excess - _log_steepness(forces, size)
    step, start = usual * exp(log_step), start + _log_chance_of_step(excess)
    for row in range(size):
        for lane in range(LANES):
            momenta[row, lane] = rng.standard_normal()
        momentum = load(momenta, row)
        start -= 0.5 * momentum * momentum
        store(momenta, row, momentum + 0.5 * step * load(forces, row))
    for _ in range(count):
        for row in range(size):
            store(steps, 1 + row, load(steps, 1 + row) + step * load(momenta, row))
        change = _evaluate(target, flips, state) - start
        change += _log_chance_of_step(log_step + _log_steepness(trial, size))
        for row in range(size):
            kick = 0.5 * step * load(trial, row)
            momentum = load(momenta, row) + kick
            change -= 0.5 * momentum * momentum
            store(momenta, row, momentum + kick)
        chance = if_less(-30.0, change, exp(if_less(change, 0.0, change, 0.0)), 0.0) * (1 / count)
        chances += chance
        for row in range(len(sums)):
            store(sums, row, load(sums, row) + if_less(0.0, chance, chance * load(trial, row), 0.0))
    for row in range(len(sums)):
        store(sums, row, load(sums, row) + (1.0 - chances) * load(forces, row))
    _accept(target, state, log(_uniform(rng, state.spare)), change)
    return chances


@entry
def advance(
    target: Target,
    flips: Flips,
    jumps: Jumps,
    state: State,
    rng: Any,
    step: float,
    duration: float,
    acceptance: float,
    learning: float,
    moves: int,
    sums: Array,
    kept: Array,
    tallies: Array,
) -> float:
    """Make `moves` for each batch of `sums`, and give the step size, which nears `acceptance` at the rate `learning`.

    `kept` is filled with coordinates, evenly in time. `tallies` gains the chances of the trajectories, and
    their steps.
    """
    size, steps, spare = len(state.position), target.steps.nodes, state.spare
    for row in range(size):
        store(steps, 1 + row, load(state.position, row))
    _evaluate(target, flips, state)
    _accept(target, state, lanes(0.0), lanes(1.0))
    total, stored = moves * len(sums), 0
    for move in range(total):
        count = int(min(duration / step, MOST_STEPS) * (0.5 + rng.random())) + 1
        chances = _trajectory(target, flips, state, rng, step, count, sums[move // moves])
        store(tallies, 0, load(tallies, 0) + chances)
        store(tallies, 1, load(tallies, 1) + count)
        store(spare, 0, chances)
        for lane in range(LANES):
            step *= math.exp(learning * (spare[0, lane] - acceptance) / LANES)
        step = min(step, 1.2)  # a standard normal's leapfrog steps are unstable from 2
        for row in range(size):
            store(state.squares, row, load(state.squares, row) + load(state.forces, row) * load(state.forces, row))
        for turn in range(min(len(flips.rows), FLIPS_AT_ONCE)):
            # Not all try, or a flip that is always accepted would only alternate.
            flip, chosen = (move * FLIPS_AT_ONCE + turn) % len(flips.rows), if_less(_uniform(rng, spare), 0.8, 1.0, 0.0)
            _toggle(flips, state, flip, chosen)
            change = _evaluate(target, flips, state) - load(state.forces, len(state.forces) - 1)
            threshold = log(_uniform(rng, spare))
            _accept(target, state, threshold, change)
            _toggle(flips, state, flip, if_less(threshold, change, 0.0, chosen))
        for jump in range(len(jumps.rows)):
            _jump(target, flips, state, rng, jumps.rows[jump], jumps.widths[jump])
        if (move + 1) * len(kept) >= (stored + 1) * total:
            forward(target.metric, target.steps)
            for row in range(size):
                step_now = load(state.scales, row) * load(steps, len(steps) - size + row)
                store(kept[stored], row, load(state.offsets, row) + step_now)
            stored += 1
    return step
