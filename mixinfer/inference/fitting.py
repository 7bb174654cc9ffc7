"""The best fit, with the priors as constraint terms. The profile likelihood and the test for misfit rest on it too."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from mixinfer.inference.branches import best_modes
from mixinfer.inference.expansion import STENCIL, STEP, expand
from mixinfer.inference.forks import mirrored
from mixinfer.inference.location import locate
from mixinfer.inference.misfit import misfit_at
from mixinfer.inference.modes import Modes, find_modes
from mixinfer.inference.precision import Precision
from mixinfer.inference.swelling import swollen_modes
from mixinfer.likelihood import Data, Likelihood
from mixinfer.likelihood.density import Cases, blocks
from mixinfer.priors import Prior
from mixinfer.results.findings import Finding
from mixinfer.results.fit import Fit
from mixinfer.support.validation import Array, as_column, listed, one_of

ACCURACY, CONVERGED = 1e-6, 5e-3  # in log L: what a search aims at, and what it may fall short by
MOST_FOR_CURVATURE = 2000  # parameters; with more, the expected curvature stands in for the observed one
FLAT = 1e-7  # the curvature, in each parameter's own, of a direction that nothing determines


def maximize(model: Likelihood, data: Data, t: Array, start: Array | None = None, accuracy: float = ACCURACY) -> Modes:
    """For each experiment of `data`, at its value of t."""
    cases = Cases(model, model.values, data, t)
    modes = best_modes(cases, model.values.start if start is None else start, accuracy)[0]
    for other in swollen_modes(cases[[0]], modes.v[:, [0]]):
        modes.raise_to(find_modes(cases, other, accuracy=accuracy), accuracy)
    return modes


def freed(model: Likelihood, counts: Array, prior: Prior | None = None) -> tuple[Likelihood, Array]:
    """The model with its parameter of interest among the rest, and a start near its best fit."""
    location = locate(model, counts[None])
    whole = model.released(prior, float(location.sd[0]))
    lower, upper = whole.values.domain[:, whole.slices[model.interest].start, 0]
    # Off the bound, but too little to move the fit.
    inside = 0.1 * min(location.sd[0], location.one_event[0], upper - lower)
    rough = location.start_for_fits(model)
    start = dict(zip(model.rows, rough[:, 0], strict=True))
    start[model.interest] = np.clip(location.peak[0], max(lower, min(0, location.peak[0]) / 2) + inside, upper - inside)
    if not np.isfinite(model.log_likelihood(counts[None], np.array(start[model.interest]), rough[:, None])[0, 0]):
        start[model.interest] = max(lower, 0) + inside
    return whole, np.array([start[row] for row in whole.rows])[:, None]


def fit(model: Likelihood, counts: Array, fixed: Mapping[str, float]) -> Fit:
    """`fixed` may hold the parameter of interest too."""
    _require_allowed(model, fixed)
    if model.interest not in fixed and not model.line(model.vector())[0].any():
        fixed = {model.interest: 0.0, **fixed}  # control regions have no signal to fit
    nuisances = {name: value for name, value in fixed.items() if name != model.interest}
    interest, part = model.interest, model.fixing(nuisances)
    held = {row: value for row, value in part.fixed.items() if row not in model.fixed}
    if interest in fixed:
        whole, start, held = part, part.values.start, {interest: float(fixed[interest])} | held
    else:
        whole, start = freed(part, counts)
    case = Cases.of(whole, counts, np.array([held.get(interest, 0.0)]), whole.values)
    modes = maximize(whole, case.data, case.t, start)
    null = maximize(whole, case.data, 0 * case.t).v if case.t[0] and whole.large else modes.v
    for other in mirrored(whole, null):
        second = maximize(whole, case.data, case.t, other)
        modes = second if second.heights[0] > modes.heights[0] + CONVERGED else modes
    order = np.argsort([row != interest for row in whole.rows], kind="stable")
    columns, doubts = _covariance(case, modes, order)
    rates = whole.rates(np, case.t, modes.v, counts.sum())[:, 0]
    ends = np.cumsum([len(channel.bins) for channel in whole.channels])
    return Fit(
        {whole.rows[row]: float(modes.v[row, 0]) for row in order},
        {name: float(value) for name, value in held.items()},
        float(modes.heights[0]),
        {channel.name: own for channel, own in zip(whole.channels, np.split(rates, ends[:-1]), strict=True)},
        tuple(unconverged(modes.shortfalls) or [*doubts, *(() if fixed else misfit_at(case, modes.v))]),
        columns,
    )


def _require_allowed(model: Likelihood, fixed: Mapping[str, Any]) -> None:
    domains = {model.interest: model.bounds} | {each.name: each.domain for each in model.parameters}
    sizes = {model.interest: 1} | {each.name: len(each.rows) for each in model.parameters}
    for name, given in fixed.items():
        lower, upper = domains[one_of(name, domains, "parameter")]
        values = as_column(np.ravel(given), f"The fixed value of {name}")
        if len(values) not in (1, sizes[name]):
            raise ValueError(f"{name!r} takes {sizes[name]} values, not {len(values)}.")
        if not ((values >= lower) & (values <= upper)).all():
            raise ValueError(f"{name!r} cannot be fixed at {given}: it lies from {lower:g} to {upper:g}.")


def unconverged(shortfalls: Array) -> list[Finding]:
    if (shortfalls <= CONVERGED).all():
        return []
    if np.isinf(shortfalls).any():
        return [Finding("fit", "The fit found no values at which the data are possible.", serious=True)]
    message = f"The fit did not converge: log L could still rise by about {shortfalls.max():.2g}."
    return [Finding("fit", f"{message} Look for free factors that do the same job, and for extreme variations.", True)]


def _covariance(case: Cases, modes: Modes, order: Array) -> tuple[Callable[[slice], Array], list[Finding]]:
    model, v = case.model, modes.v
    expected = expand(Cases.of(model, modes.local.rates, case.t, model.values), v).precision
    if not 0 < len(v) <= MOST_FOR_CURVATURE or not np.isfinite(modes.heights[0]):
        return partial(_solved, expected, order), []
    background, signal = model.parts(np, case.t, v)
    # On a bound or in a floor's corner the maximum is no summit, and the curvature there says little.
    pressed = (np.abs(v - model.values.box) < 1e-6 * model.values.scales(v)).any(axis=0)[:, 0]
    near_floor = np.minimum(np.abs(background), np.abs(np.maximum(background, 0) + signal))
    cornered = model.signed and ((near_floor > 0) & (near_floor < 1e-3)).any()
    for observed in (True, False)[bool(cornered) :]:
        matrix = _curvature(case, v) if observed else expected.matrix()[0]
        scales = np.abs(np.diag(matrix)).clip(1e-200)[:, None] ** -0.5  # a count of 0 has no curvature
        curvatures, directions = np.linalg.eigh(np.nan_to_num(matrix * scales * scales.T))
        if curvatures[0] > FLAT or not pressed.any():
            break
    covariance = (scales * directions / np.maximum(curvatures, FLAT**2)) @ (scales * directions).T
    findings = []
    idle = model.values.free[:, 0] & (np.diag(covariance) > 1e8 * model.values.scales(v)[:, 0] ** 2) & ~pressed
    if curvatures[0] <= FLAT or idle.any():
        rows = np.flatnonzero(
            # Only for the message: those with a fair part in the flat direction.
            idle | (curvatures[0] <= FLAT) & (np.abs(directions[:, 0]) > 0.3 * np.abs(directions[:, 0]).max())
        )
        message = f"The data do not determine {listed((model.rows[row] for row in rows), 5)}, so the fit has no single"
        findings.append(Finding("fit", f"{message} maximum. Fix one of them, or give it a prior.", serious=True))
    return partial(_sliced, covariance[np.ix_(order, order)]), findings


def _sliced(matrix: Array, columns: slice) -> Array:
    return matrix[:, columns]


def _solved(precision: Precision, order: Array, columns: slice) -> Array:
    return precision.solve((np.arange(len(order))[:, None] == order[columns])[None] * 1.0)[0, order]


def _curvature(case: Cases, v: Array) -> Array:
    """Of −log L, by differences of its gradient. At a bound they are taken on the inner side."""
    model, counts, size = case.model, case.data.counts[0], len(v)
    steps = (0.1 * STEP * model.values.scales(v) * [-1, 1] + v).clip(*model.values.box)
    # Rows that move different bins do not change each other's gradients, so they can take their steps together.
    reach, rows = model.reach, np.arange(size)
    columns, homes = (rows, np.full(size, -1)) if reach.holds_totals else (reach.columns, reach.homes)
    points: Array = np.repeat(v, 2 * (columns.max() + 1), axis=1).reshape(size, -1, 2)
    points[rows, columns] = steps
    points = points.reshape(size, -1)
    if model.large:
        from mixinfer.likelihood.compiled import gradient

        gradients = gradient(model, counts, case.t, points)
    else:  # without the constraint terms, whose curvature is added below
        gradients = np.hstack([_gradient_of_counts(case, points[:, part]) for part in blocks(points.shape[1], size)])
    matrix = -np.diff(gradients.reshape(size, -1, 2))[:, columns, 0] / np.diff(steps).T
    matrix = np.where((homes < 0) | (homes == homes[:, None]), matrix, matrix.T * (homes < 0)[:, None])
    short = STEP * model.values.room(v)
    terms = model.values.evaluate(v + short * STENCIL)[1]
    return (matrix + matrix.T) / 2 + np.diag(terms @ [2, -1, -1] / short[:, 0] ** 2)


def _gradient_of_counts(case: Cases, points: Array) -> Array:
    short = STEP * case.space.room(points)
    up, down = (case.space.evaluate(points + sign * short)[1] for sign in (1, -1))
    return expand(case[np.zeros(points.shape[1], dtype=int)], points).gradient.T - (up - down) / (2 * short)
