"""A sample's variations as parameters and modifiers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mixinfer.checks import Array
from mixinfer.priors.families import STANDARD
from mixinfer.rates import Parameter
from mixinfer.rates.modifiers import Modifier, Morph
from mixinfer.samples import PerBin, Sample


def variation_terms(
    sample: Sample, bins: int, log_ratios: Callable[[Sample], Array], per_bin: Callable[[Array], Array]
) -> tuple[tuple[Modifier, ...], tuple[Parameter, ...]]:
    """One standard normal parameter for each variation, acting on the log yields.

    `log_ratios` compares a varied sample with the nominal one in each bin. `per_bin` maps an array of
    relative uncertainties onto the bins.
    """
    parameters, downs, ups = [], [], []
    for name, variation in sample.variations.items():
        if isinstance(variation, PerBin):
            parameters.append(Parameter(name, STANDARD, tuple(map(str, range(bins))), shared=True))
            relative = np.asarray(variation.relative)
            up = np.diag(np.log1p(np.full(bins, relative[0]) if len(relative) == 1 else per_bin(relative)))
            down = -up
        else:
            parameters.append(Parameter(name, STANDARD, shared=True))
            down, up = (
                log_ratios(side) if isinstance(side, Sample) else np.full(bins, np.log(side)) for side in variation
            )
        downs.append(down)
        ups.append(up)
    if not parameters:
        return (), ()
    rows = tuple(row for parameter in parameters for row in parameter.rows)
    return (Morph(rows, np.column_stack(downs), np.column_stack(ups)),), tuple(parameters)
