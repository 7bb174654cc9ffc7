"""A sample's variations as parameters and modifiers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mixinfer.likelihood import Parameter
from mixinfer.likelihood.modifiers import Modifier, Morph, Wiggle
from mixinfer.priors.families import STANDARD
from mixinfer.samples import PerBin, Sample
from mixinfer.support.validation import Array


def variation_terms(
    sample: Sample, bins: int, log_ratios: Callable[[Sample], Array], per_bin: Callable[[Array], Array]
) -> tuple[tuple[Modifier, ...], tuple[Parameter, ...]]:
    """One standard normal parameter for each variation, acting on the log yields.

    `log_ratios` compares a varied sample with the nominal one in each bin. `per_bin` maps an array of
    relative uncertainties onto the bins.
    """
    modifiers: list[Modifier] = []
    parameters, sides = [], {}
    for name, variation in sample.variations.items():
        if isinstance(variation, PerBin):
            parameters.append(Parameter(name, STANDARD, tuple(map(str, range(bins))), shared=True))
            relative = np.asarray(variation.relative)
            sizes = np.log1p(np.full(bins, relative[0]) if len(relative) == 1 else per_bin(relative))
            modifiers.append(Wiggle(parameters[-1].rows, sizes))
        else:
            parameters.append(Parameter(name, STANDARD, shared=True))
            sides[name] = [
                log_ratios(side) if isinstance(side, Sample) else np.full(bins, np.log(side)) for side in variation
            ]
    if sides:
        modifiers.append(Morph(tuple(sides), *np.transpose(list(sides.values()), (1, 2, 0))))
    return tuple(modifiers), tuple(parameters)
