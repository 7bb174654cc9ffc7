"""A sample's variations as parameters and modifiers."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mixinfer.likelihood import Parameter
from mixinfer.likelihood.modifiers import Modifier, Morph, Wiggle
from mixinfer.priors import Prior, as_prior
from mixinfer.priors.families import STANDARD
from mixinfer.results.findings import Finding
from mixinfer.samples import Reweight, Sample
from mixinfer.samples.variation import PerBin, Variation, as_variation
from mixinfer.support.validation import Array, listed, within
from mixinfer.templates.reweighting import Tabulated
from mixinfer.templates.shrinkage import Effect, smooth_terms
from mixinfer.templates.sides import Sides, without_noise

# A variation towards 0 is infinite in the logarithm, and would swing the interpolation on its other side.
SMALLEST_FACTOR = 0.05
FELT = 0.01 / SMALLEST_FACTOR  # a yield over the sd of the count, from which that factor of it is a hundredth of an sd
MOSTLY_NOISE = 0.5  # the share of a measured effect that was removed, from which the summary says so


@dataclass(frozen=True)
class VariedComponent:
    """The component whose variations are wanted, in its bins.

    `compare` gives the sides of a variation, from its name. `per_bin` maps an array of relative uncertainties onto
    the bins. `half_event` is what an empty bin stands for, or None if the yields are exact. Noise is removed
    along `positions`, unless that is None. `tabulate` gives the yields under a Reweight. `felt` marks the bins in
    which the data could tell `SMALLEST_FACTOR` of the yield from none.
    """

    name: str
    labels: tuple[str, ...]
    compare: Callable[[str, list[Any]], Sides]
    per_bin: Callable[[Array], Array]
    half_event: Array | None
    positions: Array | None
    tabulate: Callable[[str, Reweight], Tabulated]
    felt: Array


@dataclass
class VariationTerms:
    """What a component's variations add to the model. `errors` are the unknown parts of their effects."""

    modifiers: list[Modifier] = field(default_factory=list)
    parameters: list[Parameter] = field(default_factory=list)
    errors: list[Effect] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    slopes: list[Array] = field(default_factory=list)  # the change of the log yields for one sd of each prior
    variances: Array | float = 0.0  # of the log yields, from variations that move each bin on its own


def prior_of(name: str, variation: Variation) -> Prior:
    if variation.prior is None:
        return STANDARD
    prior = as_prior(variation.prior, f"The prior of the variation {name!r}", lowest=-math.inf)
    if not isinstance(prior, Prior) or not prior.proper:
        raise ValueError(
            f"The variation {name!r} needs a proper prior, such as mi.Normal(0, 2) or mi.Uniform(-1, 1), not {prior}."
        )
    return prior


def rate_sd(sample: Sample) -> float:
    """The relative uncertainty that a sample's variations put on its total."""
    sizes = []
    for name, given in sample.variations.items():
        if not isinstance(given, Reweight) and isinstance(form := as_variation(name, given), Variation):
            factors = [side.summed / sample.summed if isinstance(side, Sample) else side for side in form.sides]
            sizes.append(_width(prior_of(name, form)) * np.abs(np.log(factors)).max())
    return math.hypot(*sizes)


def _width(prior: Prior) -> float:
    return prior.sd if math.isfinite(prior.sd) else 1.0


def _as_given(name: str, sides: Sides, component: VariedComponent) -> Array:
    if component.half_event is not None:
        return sides.as_given(component.half_event)
    if (empty := (sides.yields[0] == 0) & (sides.yields[1:] > 0).any(axis=0)).any():
        raise ValueError(
            f"The variation {name!r} of {component.name} puts events in the bin "
            f"{component.labels[empty.argmax()]!r}, which is empty, and no factor can do that. Merge the bin, or give "
            "it a small nominal yield."
        )
    return sides.as_given(np.full(len(component.labels), 1e-300))


def variation_terms(variations: Mapping[str, Any], component: VariedComponent) -> VariationTerms:
    """One parameter for each variation, which acts on the log yields."""
    found, bins, morphs, noisy = VariationTerms(), len(component.labels), {}, []
    for name, given in variations.items():
        if isinstance(given, Reweight):
            with within(f"The reweighting {name!r} of {component.name}"):
                table = component.tabulate(name, given)
            found.parameters.append(table.parameter)
            found.modifiers.append(table.series)
            found.slopes.append(table.slope)
            found.findings += table.findings(component.name, component.half_event is None)
            continue
        if isinstance(variation := as_variation(name, given), PerBin):
            found.parameters.append(Parameter(name, STANDARD, tuple(map(str, range(bins))), shared=True))
            relative = np.asarray(variation.relative)
            sizes = np.log1p(np.full(bins, relative[0]) if len(relative) == 1 else component.per_bin(relative))
            found.modifiers.append(Wiggle(found.parameters[-1].rows, sizes))
            found.variances += sizes**2
            continue
        prior, own = prior_of(name, variation), variation.sides
        size = _width(prior)
        if np.isscalar(own[0]):
            logs = np.log(np.outer(own, np.ones(bins)))
        else:
            sides, shrunk = component.compare(name, own), None
            if component.positions is not None and not variation.as_given:
                shrunk = without_noise(sides, smooth_terms(component.positions))
            if shrunk:
                found.errors += [
                    Effect(each.mean, size * each.factors, size**2 * each.variances) for each in shrunk.errors
                ]
                noisy += [name] * (shrunk.noise > MOSTLY_NOISE)
            factors = np.exp(shrunk.sides) if shrunk else _as_given(name, sides, component)
            found.findings += _if_emptied(name, factors, component)
            logs = np.log(np.maximum(factors, SMALLEST_FACTOR))
        # A lone side is mirrored.
        morphs[name] = -logs[0] if variation.down is None else logs[0], -logs[0] if variation.up is None else logs[-1]
        found.parameters.append(Parameter(name, prior, shared=True))
        found.slopes.append(size * (morphs[name][1] - morphs[name][0]) / 2)
    if morphs:
        found.modifiers.append(Morph(tuple(morphs), *np.transpose(list(morphs.values()), (1, 2, 0))))
    if noisy:
        message = (
            f"These variations of {component.name} are mostly the noise of their own few events: {listed(noisy)}. They "
            "were shrunk, and what they may hide is integrated out. Reweight or reuse the nominal events to do better."
        )
        found.findings.append(Finding("noisy_variation", message))
    return found


def _if_emptied(name: str, factors: Array, component: VariedComponent) -> list[Finding]:
    if not len(emptied := np.flatnonzero((factors < SMALLEST_FACTOR).any(axis=0) & component.felt)):
        return []
    message = (
        f"The variation {name!r} all but empties {component.name} in {len(emptied)} of the bins, such as "
        f"{component.labels[emptied[-1]]!r}. No factor can reach 0, so it leaves {SMALLEST_FACTOR:.0%} of the "
        "yield there at 1σ. Use wider bins if that matters."
    )
    return [Finding("emptied_bin", message)]
