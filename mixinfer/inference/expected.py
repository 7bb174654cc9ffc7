"""Five experiments that stand for all those with no signal, from a deficit of 2σ to an excess of 2σ.

Their limits are the median and the bands of the expected limit, for at most five curves in place of hundreds.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mixinfer.inference.cls import Setting
from mixinfer.inference.location import layout, locate
from mixinfer.inference.modes import find_modes
from mixinfer.inference.routes import Job
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import Cases
from mixinfer.results.cls import SIGMAS
from mixinfer.results.table import Table
from mixinfer.support.validation import Array

POWERS = np.array([-30.0, -4, -1.5, -0.6, 0.5, 1, 2])  # first guesses; 1 adds a signal of about 2σ
BEYOND = 1.7  # times a normal guess at the last curve's end; a signal of uncertain size makes the tail longer
MEDIAN_SHARE = 0.7  # of the tolerance; the weights' error can then be as large again
MOVES = 32  # for the weighted draws; on the ATLAS 1Lbb patch set they give each node an sd of 0.01 to 0.1 in log L


def expected_background(model: Likelihood, counts: Array) -> Setting:
    """The nominal values, with the free parameters fitted to the counts."""
    space, x = model.values, model.vector()
    if space.free.any():
        box = np.where(space.free, space.box, x)
        x = find_modes(Cases.of(model, counts, np.zeros(1), space), x, accuracy=1e-4, box=box).v
    return Setting(model, 0.0, x)


def typical_counts(background: Setting, events: float) -> Array:
    """Shape (5, bins). The counts are b · (1 + s/b)^power: the likeliest way for background to mimic or shun s."""
    model, asimov = background.model, background.asimov(events)
    location, middle = locate(model, asimov.counts), asimov.counts[0]
    near_limit = min(2 * float(location.sd[0] + location.one_event[0]), model.bounds[1] / 2)
    with_signal = model.rates(np, near_limit, background.x, events)[:, 0]
    ratios = np.divide(with_signal, middle, out=np.ones(len(middle)), where=middle > 0).clip(0.2)

    def counts_at(powers: Array) -> Array:
        counts = middle * ratios ** powers[:, None]
        return counts * events / counts.sum(axis=1, keepdims=True) if model.conditional else counts

    def significances(powers: Array) -> Array:
        data = replace(asimov[[0] * len(powers)], counts=counts_at(powers))
        cases = Cases(model, model.values, data, np.zeros(len(powers)))
        # A perfect fit has the counts as its rates, and each constraint term at its highest.
        perfect = model.poisson(data.counts, data.counts.T[..., None] / (events if model.conditional else 1))[:, 0]
        perfect += cases.prior_terms(np.repeat(background.x, len(powers), axis=1)[..., None])[1].sum(axis=0)[:, 0]
        return np.sign(powers) * np.sqrt(
            2 * np.maximum(perfect - find_modes(cases, background.x, accuracy=3e-3).heights, 0)
        )

    powers, known, wanted = np.zeros(1), np.zeros(1), POWERS
    for _ in range(2):
        powers, order = np.unique(np.append(powers, wanted), return_index=True)
        known = np.append(known, significances(wanted))[order]
        wanted = np.interp(SIGMAS, np.maximum.accumulate(known) + 1e-9 * powers, powers)
    return counts_at(wanted)


def sampled_tables(model: Likelihood, typical: Array, tolerance: float, depth: float, seed: int) -> tuple[Table, ...]:
    """The curves of the `typical` counts. The median's draws give the others too, unless their weights degenerate."""
    from mixinfer.inference.sampler.reweighting import Reweighter

    middle = len(typical) // 2
    end = min(BEYOND * layout(model, typical[-1:], locate(model, typical[-1:]), depth)[1][1], model.bounds[1])
    median = Job(model, typical[middle], MEDIAN_SHARE * tolerance, seed).run("sampler", depth, (end,))
    # With an efficiency integrated out last, the draws are of another model. A tail that was cut off is a finding.
    usable = median.ladder is not None and median.ladder.model is model and not median.findings
    reweighter = Reweighter(median.ladder, median.table, MOVES) if usable else None

    def table_of(row: int) -> Table:
        table = reweighter.table_of(typical[row]) if reweighter else None
        if table is not None and table.error(table.depth)[0] <= tolerance:
            return table
        return Job(model, typical[row], tolerance, seed + 1 + row).run("sampler", depth, (), median.ladder).table

    return tuple(median.table if row == middle else table_of(row) for row in range(len(typical)))
