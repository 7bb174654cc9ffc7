"""Simulated yields in bins, with their statistics and variations, for scores and for histograms."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from mixinfer.likelihood import Parameter
from mixinfer.likelihood.modifiers import Scale
from mixinfer.models.mixture import SIGNAL, Mixture, Source
from mixinfer.priors import Gamma
from mixinfer.results.findings import Finding
from mixinfer.samples import Sample
from mixinfer.support.validation import Array
from mixinfer.templates import simulation
from mixinfer.templates.binning import Binning
from mixinfer.templates.simulation import Sums
from mixinfer.templates.variations import variation_terms

# The prior's half events in many empty bins would add up to a signal that was never simulated.
BINS_WITH_A_FULL_PRIOR = 12
# A variation towards 0 is infinite in the logarithm, and would swing the interpolation on its other side.
SMALLEST_FACTOR = 0.05


def gamma_factors(name: str, sds: Array, labels: tuple[str, ...]) -> Parameter:
    """Each bin's true yield over its estimate."""
    where = f"each of {len(labels)} bins" if len(labels) > 1 else "one bin"
    return Parameter(name, Gamma(np.ones((len(labels), 1)), sds[:, None]), labels, description=f"a gamma in {where}")


class Templates(Mixture):
    """Yields in bins, merged where the simulation is too thin to say what the background is."""

    normalized = True

    def _set_bins(
        self,
        samples: Mapping[str, Sample],
        sums: Mapping[str, Sums],
        candidates: Array,
        uncertain: set[str],
        merge: bool,
    ) -> None:
        """`sums` are for the `candidates`; the samples named in `uncertain` have their finite size integrated out."""
        signals, backgrounds = (
            [sums[name] for name in sums if name == SIGNAL],
            [sums[name] for name in self._backgrounds],
        )
        self._starts = simulation.merge_from_the_top(signals, backgrounds, simulation.ENOUGH_EVENTS * merge)
        self.samples, self._unmerged, self._uncertain = dict(samples), dict(sums), uncertain
        self._sums = {name: each.merged(self._starts) for name, each in sums.items()}
        self.binning = self._merged_binning(candidates)
        self._variations = {name: self._variation_terms(name) for name in samples}

    def _if_thin(self) -> tuple[Finding, ...]:
        simulated = sum(self._sums[name].yields for name in self._backgrounds)
        labels, sources = self.binning.labels, self._sources("")
        large = np.flatnonzero(sum(sources[name].nominal for name in self._backgrounds) > 2 * simulated)
        if not len(large):
            return ()
        message = (
            f"In {len(large)} of the bins, such as {labels[large[-1]]!r}, the allowance for events not yet "
            "simulated exceeds the simulated background. More simulation would sharpen the result."
        )
        return (Finding("simulation", message),)

    def _merge_note(self, merge: bool) -> tuple[str, ...]:
        before = len(next(iter(self._unmerged.values())).yields)
        if before == len(self._starts):
            return ()
        reason = f" and at least {simulation.ENOUGH_EVENTS:g} effective background events" if merge else ""
        return (f"The {before} bins were merged into {len(self._starts)}, so that each has positive yields{reason}.",)

    @property
    def effective_events(self) -> Array:
        """(Σw)² / Σw² of the simulated background in each bin."""
        yields, variances = sum(self._sums[name].columns[:2] for name in self._backgrounds)  # type: ignore[misc]
        return np.divide(yields**2, variances, out=np.zeros_like(yields), where=variances > 0)

    def _variation_terms(self, name: str) -> Any:
        sums, unmerged = self._sums[name], self._unmerged[name].yields

        def log_ratios(varied: Sample) -> Array:
            yields = self.binning.yields(varied)
            # An empty bin says only that its yield is small, so both sides get half an event there.
            floor = np.where(np.minimum(yields, sums.yields) > 0, 0, sums.scales / 2)
            if name not in self._uncertain and (empty := (sums.yields == 0) & (yields > 0)).any():
                raise ValueError(
                    f"A variation of {name} puts events in the bin {self.binning.labels[empty.argmax()]!r}, which is "
                    "empty, and no factor can do that. Merge the bin, or give it a small nominal yield."
                )
            return np.log(np.maximum((yields.clip(0) + floor) / (sums.yields + floor), SMALLEST_FACTOR))

        def per_bin(relative: Array) -> Array:
            if len(relative) != len(unmerged):
                raise ValueError(f"A PerBin of {name} has {len(relative)} values, but there are {len(unmerged)} bins.")
            summed = np.sqrt(np.add.reduceat((relative * unmerged) ** 2, self._starts))
            return np.divide(summed, sums.yields, out=relative[self._starts], where=sums.yields > 0)

        return variation_terms(self.samples[name], len(self._starts), log_ratios, per_bin)

    def _merged_binning(self, candidates: Array) -> Binning:
        return Binning.between(candidates[self._starts[1:] - 1])

    def _sources(self, prefix: str) -> Mapping[str, Source]:
        labels, sources = self.binning.labels, {}
        for name, sums in self._sums.items():
            variations, parameters = self._variations[name]
            nominal, statistics = sums.yields, ()
            if name in self._uncertain:
                thin = min(1.0, BINS_WITH_A_FULL_PRIOR / len(labels))
                nominal, sd = sums.gamma_moments(np.where(sums.yields < sums.scales * 2, thin, 1.0))
                parameter = gamma_factors(f"{prefix}{name}_simulation", sd / nominal, labels)
                statistics, parameters = (Scale(parameter.rows),), (*parameters, parameter)  # type: ignore[assignment]
            sources[name] = Source(nominal, statistics, variations, parameters, self.normalized)
        return sources

    def _fixed(self, parameter: str) -> dict[str, str]:
        exact = {f"{name} template": "exact" for name in self._sums if name not in self._uncertain}
        return super()._fixed(parameter) | exact
