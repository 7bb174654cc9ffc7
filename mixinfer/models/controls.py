"""Where free parameters stand in expected results. The value that a file gives one is only where a fit starts."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mixinfer.inference.fitting import fit
from mixinfer.likelihood import Likelihood, Parameter
from mixinfer.priors import Normal
from mixinfer.priors.families import FreeFactor
from mixinfer.support.validation import Array, listed

NEGLIGIBLE = 0.1  # of the best channel's signal over background, and of its significance squared
LOOSE = 300.0  # times a parameter's init
CONTROL, SIGNAL = re.compile(r"CR|(?i:control)"), re.compile(r"(?<![A-Za-z])SR|(?i:signal)")


def is_free(parameter: Parameter) -> bool:
    """Whether there is no distribution to draw it from."""
    return isinstance(parameter.prior, FreeFactor) or not parameter.prior.proper


def control_channels(core: Likelihood) -> list[str]:
    """Those whose names say so, and those with next to no signal whose names do not say otherwise.

    Both measures of the signal are relative, as the unit of its strength is arbitrary.
    """
    signal, background = (each[:, 0] for each in core.line(core.vector()))
    starts = np.cumsum([0, *(len(each.bins) for each in core.channels[:-1])])
    information = np.add.reduceat(signal**2 / (np.maximum(background, 0) + 1), starts)
    purity = information / np.maximum(np.add.reduceat(np.abs(signal), starts), 1e-300)
    control = (purity <= NEGLIGIBLE * purity.max()) & (information <= NEGLIGIBLE * information.max())
    names = [each.name.rpartition(".")[2] for each in core.channels]
    chosen = [
        CONTROL.search(name) or (own and not SIGNAL.search(name)) for name, own in zip(names, control, strict=True)
    ]
    return [each.name for each, own in zip(core.channels, chosen, strict=True) if own]


def fit_free_factors(
    core: Likelihood, counts: Mapping[str, Array], control: Sequence[str] | None = None
) -> tuple[dict[str, float], tuple[str, ...]]:
    """Their values, and notes on where those came from. `counts` holds the channels whose data are known.

    The constrained parameters stay at their nominal values, so that the expected counts match the control channels'.
    What does not act on those comes from all the channels, with the signal left free.
    """
    if not counts or not any(map(is_free, core.parameters)):
        return {}, ()
    x = core.vector()
    core = core.fixing({each.name: x[core.slices[each.name]] for each in core.parameters if not is_free(each)})
    control = [name for name in control_channels(core) if name in counts] if control is None else list(control)
    values, notes = dict[str, float](), []
    for names, held in ((control, {core.interest: 0.0}), (list(counts), {})):
        if not names:
            continue
        part = core.fixing(values).only(names)[0]
        if not part.parameters:
            continue
        data = np.concatenate([counts[each.name] for each in part.channels])
        source = f"the control channels {listed(names, 8)}" if held else "all channels, with the signal left free"
        note = f"The true values of {listed(part.slices, 5)} come from a fit to {source}."
        found = fit(part, data, held)
        if any(each.serious and each.kind == "fit" for each in found.findings):
            found = fit(part.with_parameters([_tethered(each) for each in part.parameters]), data, held)
            note += " The data do not determine them all, so they are as near as can be to those that the file states."
        values |= {each.name: found.values[each.name] for each in part.parameters}
        notes.append(note)
    return values, tuple(notes)


def _tethered(parameter: Parameter) -> Parameter:
    """With a constraint so weak that it decides only what the data leave open."""
    init = float(parameter.nominal)
    return replace(parameter, prior=Normal(init, LOOSE * (abs(init) or 1.0)), bounds=parameter.domain)
