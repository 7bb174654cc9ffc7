"""Signals that a variation can remove altogether, far out in its prior. Then L levels off instead of falling."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from mixinfer.inference.location import empties_a_bin, layout, locate
from mixinfer.likelihood import Likelihood
from mixinfer.priors import Normal
from mixinfer.results.findings import Finding
from mixinfer.results.table import STENCIL, Table
from mixinfer.results.tabulation import Request
from mixinfer.support.validation import Array

# Further down only a sliver of the priors counts, which no integrator finds reliably.
LEAST_DEPTH = 9.0
WIDENING = 5.0  # of the priors, so that a few draws reach as far as the deepest curve
SPANS = 4.0  # beyond the range that a signal of known size would have
NOTABLE_SHARE = 1e-3  # of the posterior; less moves a 95% limit by under about 0.7%
CLEAR_DIP = 5.0  # in log L; with less, the curve's end is a matter of taste


def attainable(model: Likelihood, counts: Array, request: Request) -> Request:
    """The request, ended above the depth at which L levels off, or at which a negative signal empties a bin."""
    if not model.rows or model.conditional or model.interest != model.strength:
        return request
    request = short_of_a_wall(model, counts, request)
    if (plateau := _depth_without_signal(model)) < np.inf:
        low, high = layout(model, counts[None], locate(model, counts[None]), LEAST_DEPTH)[1]
        # Well short of the plateau, whose depth is only an estimate.
        depth = min(request.depth, max(0.6 * plateau, LEAST_DEPTH))
        request = replace(request, depth=depth, furthest=max([high + SPANS * (high - low), *request.reach]))
    return request


def short_of_a_wall(model: Likelihood, counts: Array, request: Request) -> Request:
    """The request, ended above the depth at which a negative signal empties a bin."""
    walled = model.rows and empties_a_bin(model, counts, request.depth)
    return replace(request, depth=min(request.depth, LEAST_DEPTH)) if walled else request


def _depth_without_signal(model: Likelihood) -> float:
    """About −log of the chance that the whole signal vanishes; infinite if that is out of reach."""
    normal = [each for each in model.parameters if isinstance(each.prior, Normal)]
    if not (model.signed or any(each.domain[0] == 0 for each in normal)):
        return np.inf
    x, rng = np.repeat(model.vector(), 65, axis=1), np.random.default_rng(0)
    for each in normal:
        x[model.slices[each.name], 1:] += WIDENING * each.prior.sd * rng.standard_normal((len(each.rows), 64))
    with np.errstate(all="ignore"):
        signal = model.parts(np, 1.0, x.clip(*model.values.domain))[1]
        totals = np.nan_to_num(np.sign(signal[:, 0]) @ signal / np.abs(signal[:, 0]).sum(), nan=1.0)
    if totals.min() > 0:
        return np.inf
    # Factors on the signal spread it too, so the share of draws without signal is a surer guide than their size.
    return float(WIDENING * -ndtri(np.clip(np.mean(totals <= 0), 0.01, 0.5))) ** 2 / 2


def with_tail_ended(table: Table) -> tuple[Table, list[Finding]]:
    """For a curve that `attainable` bounded. It ends at its lowest point if it rises again, as no signal would."""
    heights = table.values[0]
    dips = np.maximum.accumulate(heights) - heights
    rising = np.flatnonzero((np.maximum.accumulate(dips) - dips > 0.5) & (np.maximum.accumulate(dips) > 2))
    if len(rising) and (last := int(dips[: rising[0]].argmax())) > STENCIL:
        kept = slice(last + 1)
        table = replace(table, nodes=table.nodes[kept], values=table.values[:, kept], errors=table.errors[:, kept])
        message = (
            f"Beyond {table.nodes[-1]:.3g}, where the curve ends, L rises again: a variation turns the signal "
            "negative, so that it cancels the background. Bound that variation, or make it a factor on the signal."
        )
        return table, [Finding("range", message, serious=bool(dips[last] < CLEAR_DIP))]
    t, depths = table.nodes, table.depths()[0]
    masses = np.exp(-depths) * np.gradient(t)
    if not table.levels_off[0] or (share := masses[t > t[-1] / 2].sum() / masses.sum()) < NOTABLE_SHARE:
        return table, []
    message = f"A variation can remove the signal, so L levels off. A flat prior is ended at {t[-1]:.3g},"
    return table, [Finding("range", f"{message} and {share:.1%} of the posterior lies above half of that.")]
