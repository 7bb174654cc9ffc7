"""autoMCStats: the parameters for the finite simulation in each bin, chosen as Combine chooses them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixinfer.files.datacard.card import Statistics
from mixinfer.files.datacard.parameters import count_prior
from mixinfer.files.datacard.processes import Process
from mixinfer.likelihood import Component, Parameter
from mixinfer.likelihood.modifiers import ONE, Modifier, Pooled, Scale
from mixinfer.priors import Normal, Prior
from mixinfer.support.validation import Array


def _events(yields: Array, variances: Array) -> Array:
    """The unweighted events that would be as precise."""
    return np.floor(0.5 + np.divide(yields**2, variances, out=np.zeros(yields.shape), where=variances > 0))


def with_statistics(
    channel: str, processes: Sequence[Process], factors: Array, settings: Statistics
) -> tuple[list[Component], list[Parameter]]:
    """`factors` are those on each whole process, at Combine's starting values.

    Where Combine has one normal parameter for a bin's total, there is one here for its backgrounds and one for its
    signals. Their sum has the same distribution, and the rate stays linear in the signal strength.
    """
    components = [each.component for each in processes]
    yields, sds = np.maximum([each.nominal for each in components], 0), np.array([each.sds for each in processes])
    signal = np.array([each.signal for each in components])
    weights = factors * (settings.with_signal | ~signal)
    variances = weights**2 @ sds**2
    whole = _events(weights @ yields, variances) > settings.threshold
    apart = (variances > 0) & ~whole & (sds > 0)
    events = _events(yields, sds**2)
    counted = apart & (yields >= 0.999 * sds) & (events <= settings.threshold)  # one event, up to rounding
    parameters: list[Parameter] = []

    def declared(suffix: str, bins: Array, counts: Array | None = None) -> Array:
        """The row for each bin, or ONE."""
        rows = np.full(len(bins), ONE, dtype=object)
        if bins.any():
            column = np.ones((bins.sum(), 1)) if counts is None else counts[bins, None]
            prior: Prior = Normal(0 * column, column) if counts is None else count_prior(column, column)
            labels = tuple(map(str, np.flatnonzero(bins)))
            parameters.append(
                Parameter(f"prop_bin{channel}{suffix}", prior, labels, flat_under_count=counts is not None)
            )
            rows[bins] = parameters[-1].rows
        return rows

    totals = [declared(name, whole & sds[signal == own].any(axis=0)) for own, name in enumerate(("", "_signal"))]
    for index, each in enumerate(components):
        normal = np.where(whole, totals[each.signal], declared(f"_{each.name}", apart[index] & ~counted[index]))
        gammas = declared(f"_{each.name}_count", counted[index], events[index])
        added: list[Modifier] = [Scale(tuple(gammas))] if any(gammas) else []
        added += [Pooled(tuple(normal), sds[index])] if any(normal) else []
        components[index] = replace(each, modifiers=(*each.modifiers, *added))
    return components, parameters
