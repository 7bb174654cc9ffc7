"""Second modes in which the signal takes a background's place.

Variations can multiply a signal many times over in a bin where it was hardly simulated, such as a control region. Far
out in their priors it then fills that bin, the background's factor falls, and the other bins have room for more signal.
No single parameter shows this mode, and nothing leads a search towards it.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mixinfer.inference.forks import find_forks
from mixinfer.inference.location import locate
from mixinfer.inference.modes import Modes, find_modes
from mixinfer.inference.tails import LEAST_DEPTH
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import Cases
from mixinfer.likelihood.modifiers import NormSys, TwoSided
from mixinfer.results.findings import Finding
from mixinfer.results.table import Table
from mixinfer.support.validation import Array

# The signal's share of a bin: in the usual mode, in a second one, and where the search for that starts.
SLIGHT, SWOLLEN, FILLED = 0.1, 0.3, 0.8
REACH = 7.0  # in the priors' sds, where their density has fallen by about `SEARCH_DEPTH`
MOST_BINS = 4  # each costs a fit
ACCURACY = 0.02  # a search on its way back along the flat ridge must not pass for a mode
SEARCH_DEPTH = 25.0  # the mode gains on the usual one as the signal grows, so it is sought well past any limit
ROUGHNESS = 0.25  # in log L; beside a plain sum, Laplace's estimate of such a mode's part was off by up to 0.2


def _varied_rows(model: Likelihood) -> Array:
    """Which rows are variations of the signal."""
    modifiers = (each for component in model.components if component.signal for each in component.modifiers)
    names = {row for each in modifiers if isinstance(each, NormSys | TwoSided) for row in each.rows}
    return np.array([row in names and not model.conditional for row in model.rows], dtype=bool)


@np.errstate(all="ignore")
def _shares(case: Cases, t: Array, x: Array) -> Array:
    """The signal over the count, with shape (bins, points). It is 0 in empty bins, which have no background to lose."""
    counts = case.data.counts[:1].T
    return np.nan_to_num(case.model.parts(np, t, x)[1] / np.where(counts > 0, counts, np.inf), posinf=0)


def _starts(case: Cases, x: Array) -> Iterator[Array]:
    """For a few bins in which the signal is slight at `x`, about the nearest values at which it fills the bin."""
    space, rows = case.model.values, np.flatnonzero(_varied_rows(case.model))
    if not len(rows) or not (shares := _shares(case, case.t, x)[:, 0]).any() or not (slight := shares < SLIGHT).any():
        return
    steps = space.width * (np.arange(len(x))[:, None] == rows)
    down, centre, up = (
        np.log(_shares(case, case.t, (x + each).clip(*space.box))[slight].clip(1e-12)) for each in (-steps, 0, steps)
    )
    gains = (np.maximum(up, down) - centre).clip(0) * np.sign(up - down + 1e-300)  # a one-sided one gains both ways
    slopes = np.linalg.norm(gains, axis=1) + 1e-300
    distances = (np.log(FILLED) - centre[:, 0]) / slopes
    for place in np.argsort(distances, kind="stable")[: min(np.count_nonzero(distances < REACH), MOST_BINS)]:
        way = steps @ gains[place] / slopes[place]
        ray = (x + np.outer(way, np.linspace(0, REACH, 128))).clip(*space.box)
        if (filled := _shares(case, case.t, ray)[slight][place] > FILLED).any():
            yield ray[:, filled.argmax()]


def swollen_modes(case: Cases, v: Array) -> list[Array]:
    """Those of one case, given its usual mode `v`. Mostly there is none."""
    x = case.space.values(v)
    if not (starts := list(_starts(case, x))):
        return []
    found = find_modes(case[[0] * len(starts)], case.space.coordinates(np.transpose(starts)), accuracy=ACCURACY)
    slight = _shares(case, case.t, x)[:, 0] < SLIGHT
    swollen = (_shares(case, case.t, case.space.values(found.v))[slight] > SWOLLEN).any(axis=0)
    return [found.v[:, [each]] for each in np.flatnonzero(swollen & np.isfinite(found.heights))]


def _log_masses(modes: Modes) -> Array:
    """By Laplace's approximation."""
    return modes.heights + modes.local.precision.gaussians()[1]


def about_swelling(model: Likelihood, counts: Array, table: Table, tolerance: float) -> list[Finding]:
    """A finding, if such a mode would raise a marginal curve by more than its tolerance: no integrator seeks it."""
    # Quadrature over one row misses nothing.
    if len(model.rows) < 2 or model.interest != model.strength or not _varied_rows(model).any():
        return []
    depths = table.depths()[0]
    rising = np.flatnonzero((table.nodes > 0) & (depths < SEARCH_DEPTH))
    if not len(rising):
        return []
    nodes = rising[np.unique(np.linspace(0, len(rising) - 1, 12).round().astype(int))]
    cases = Cases.of(model, counts, table.nodes[nodes])
    if not list(_starts(cases[[-1]], model.vector())):  # this settles most models without a fit
        return []
    last = find_modes(cases[[-1]], locate(model, counts[None]).modes, accuracy=1.0).v
    if not (others := swollen_modes(cases[[-1]], last)):
        return []
    usual, x = find_modes(cases, last, accuracy=ACCURACY), model.space.values(last)
    slight = _shares(cases, cases.t, model.space.values(usual.v)) < SLIGHT
    forks = [each for each in find_forks(cases[[-1]], last)[0] if each.ratio is None]
    missed, where = np.zeros(len(nodes)), 0
    for start in others:
        ends = np.hstack([x, model.space.values(start)])
        if any(np.ptp(np.digitize(ends[model.slices[each.name]], each.dips)) for each in forks):
            continue  # it is the other side of a fork, which the integrators do count
        found = find_modes(cases, start, accuracy=ACCURACY)
        shares = _shares(cases, cases.t, model.space.values(found.v)) * slight
        own = np.logaddexp(0, _log_masses(found) - _log_masses(usual)) * (shares > SWOLLEN).any(axis=0)
        if own.max() > missed.max():
            missed, where = own, int(shares[:, -1].argmax())
    if not (wrong := missed > tolerance * table.allowance()[0, nodes]).any():
        return []
    message = (
        f"From about {model.interest} = {cases.t[wrong][0]:.3g} on, the curve can be too low. Far out in their priors, "
        f"the signal's variations let it fill the bin {model.bins[where]!r} in the background's place, and the "
        "integral can miss that second mode. Look for extreme variations of the signal in that bin."
    )
    # Where a ridge joins the modes, the draws reach both, and the curve then lies above the usual mode's own mass.
    above = table.values[0, nodes] - _log_masses(usual)
    left, near = missed - (above - above[missed.argmin()]).clip(0), wrong & (depths[nodes] - missed < LEAST_DEPTH)
    serious = near.any() and left[near].max() > min(ROUGHNESS, missed[near].max() / 2)
    return [Finding("modes", message, serious=bool(serious))]
