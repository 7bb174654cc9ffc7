"""Simulated yields in bins, with their statistics and variations, for scores and for histograms."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from mixinfer.likelihood import Likelihood
from mixinfer.models.mixture import SIGNAL, Mixture, Source
from mixinfer.priors import Prior
from mixinfer.results.findings import Finding
from mixinfer.results.record import Record
from mixinfer.samples import Reweight, Sample
from mixinfer.samples.signals import signal_parts
from mixinfer.support.validation import Array
from mixinfer.templates import estimates, limiting, merging, posteriors, tails
from mixinfer.templates.estimates import YieldEstimate
from mixinfer.templates.limiting import Errors
from mixinfer.templates.posteriors import YieldPosterior
from mixinfer.templates.reweighting import Tabulated
from mixinfer.templates.sides import Sides
from mixinfer.templates.simulation import Sorted
from mixinfer.templates.sums import ChannelSums, Sums, ratio
from mixinfer.templates.variations import FELT, VariedComponent, rate_sd, variation_terms

WORTH_SIMULATING = 0.8  # the limit with ten times the simulation, over today's, from which the summary says so
FREE_SD = 10.0  # stands for a background that only the data decide


class Simulated(Mixture):
    """A channel whose yields come from a finite number of events, and have variations."""

    normalized = True
    _sums: ChannelSums  # in the bins in use
    _exact: Collection[str]  # the components whose finite size is left out
    _built_with: Mapping[str, float]  # the factors in the estimates, which with_priors does not make again
    _all_exact: bool  # whether the user asked for that, so that variations are exact too

    def _factors(self) -> dict[str, float]:
        """For each background, its expected events under the prior on b for each unit of its weights."""
        factors: dict[str, float] = {}
        for _, members, prior, relative in self._b:
            mean = prior if not isinstance(prior, Prior) else prior.mean if prior.proper else None
            summed = sum(self.samples[name].summed for name in members)
            factors |= dict.fromkeys(members, float(mean / summed) if mean and not relative else 1.0)
        return factors

    @property
    def _in_events(self) -> bool:
        """Whether the priors say how many background events there are."""
        return all(not isinstance(prior, Prior) or prior.proper for _, _, prior, _ in self._b)

    @property
    def _rate_sd(self) -> float:
        """Roughly the relative uncertainty of the whole background, from its priors and its variations."""
        if not self._in_events:
            return math.inf
        sizes = {name: self.samples[name].summed * factor for name, factor in self._factors().items()}
        errors = [
            prior.sd / prior.mean * sum(map(sizes.__getitem__, members))
            for _, members, prior, _ in self._b
            if isinstance(prior, Prior)
        ]
        errors += [sizes[name] * rate_sd(self.samples[name]) for name in sizes]
        return math.hypot(*errors) / sum(sizes.values())

    def _sample(self, name: str) -> Sample:
        return {**self.samples, **signal_parts(self.samples)}[name]

    def _signal_sums(self, name: str) -> Sums:
        """Of one of several signals, in the bins in use."""
        sample, binning = self._sample(name), self.binning
        assert binning.thresholds is not None
        scores = binning.projection(sample.scores) if binning.projection else sample.scores
        return Sorted(scores, sample.weights).sums(binning.thresholds)

    def _own_sums(self, name: str) -> Sums:
        if name in signal_parts(self.samples):
            return self._signal_sums(name)
        return self._sums.signal if name == SIGNAL and self._sums.signal else self._sums.background(name)

    def _adopt(
        self, found: Mapping[str, YieldPosterior], signal: YieldEstimate | None, positions: Array | None
    ) -> None:
        """Take on these yields, with the variations. Their noise is removed along `positions`, if there are any."""
        self._built_with = self._factors()
        backgrounds, noise = posteriors.background_estimates(found, self._in_events)
        self._estimates, self._variations = ({SIGNAL: signal} if signal else {}) | backgrounds, {}
        self._signals = {
            name: estimates.signal_estimate(self._own_sums(name), name in self._exact or self._all_exact)
            for name in signal_parts(self.samples)
        }
        for name, estimate in (self._estimates | self._signals).items():
            weight = self._own_sums(name).scales / self._factors().get(name, 1.0)
            component = VariedComponent(
                name,
                self.binning.labels,
                partial(self._compare, name),
                partial(self._per_bin, name),
                None if name in self._exact or self._all_exact else weight / 2,
                positions,
                partial(self._tabulate, name),
                (np.abs(estimate.nominal) > FELT * noise) | (name not in backgrounds),  # a signal can be any size
            )
            self._variations[name] = own = variation_terms(self._given_variations(name), component)
            if name in backgrounds and not self._all_exact:
                self._estimates[name] = estimate.allowing_for(own.errors, np.abs(estimate.nominal) / noise)
            self.findings += tuple(own.findings)
        self.findings += tuple(self._if_extrapolated(backgrounds, noise))
        for name in (name for name in backgrounds if self._sums.owners.count(name) > 1):
            weights = [
                f"{part.weight / self._factors()[name]:.3g}"
                for owner, part in zip(self._sums.owners, self._sums.parts, strict=True)
                if owner == name
            ]
            self.notes += (
                f"The events of {name} were taken as separate samples, with weights near {', '.join(weights)}.",
            )

    def _given_variations(self, name: str) -> Mapping[str, Any]:
        return self._sample(name).variations

    def _tabulate(self, name: str, variation: str, reweight: Reweight) -> Tabulated:
        return Tabulated(variation, reweight, self._sample(name), self.binning)

    def _compare(self, name: str, variation: str, sides: list[Any]) -> Sides:
        return Sides.of_samples(self.binning, self._sample(name), sides)

    def _per_bin(self, name: str, relative: Array) -> Array:
        raise ValueError("This model has no bins for a PerBin array to refer to; give one number, or a varied sample.")

    def _if_extrapolated(self, backgrounds: Mapping[str, YieldEstimate], noise: Array) -> Iterator[Finding]:
        for name, each in backgrounds.items():
            if (large := np.linalg.norm(each.errors().factors, axis=1) > noise).any():
                yield Finding(
                    "tail",
                    f"The heavy events of {name} run out, and their tail is extrapolated. It is the largest error in "
                    f"{large.sum()} of the bins, such as {self.binning.labels[np.flatnonzero(large)[-1]]!r}. A second "
                    "population that the simulation never drew there would pass for a signal.",
                )

    def _errors(self, name: str) -> Errors:
        return self._estimates[name].errors()

    def _if_limited(self, events: float | None) -> Iterator[Finding]:
        """A finding if far more simulation would give a clearly better limit."""
        uncertain = [name for name in self._estimates if name not in self._exact]
        if not self.has_signal or not uncertain or not (self._in_events or events):
            return
        rescaled = {SIGNAL: 1.0} | {name: now / self._built_with[name] for name, now in self._factors().items()}
        nominal = {name: each.nominal * rescaled[name] for name, each in self._estimates.items()}
        total = np.sum([nominal[name] for name in self._backgrounds], axis=0)
        size = 1.0 if self._in_events or not events else events / total.sum()
        rest = Errors(np.abs(total) * size, np.empty((len(total), 0)))
        for _, members, prior, _ in self._b:
            sd = 0.0 if not isinstance(prior, Prior) else min(prior.sd / prior.mean, FREE_SD)
            factors = [np.sum([nominal[name] for name in members], axis=0) * sd]
            factors += [nominal[name] * slope for name in members for slope in self._variations[name].slopes]
            variances = np.sum([nominal[name] ** 2 * self._variations[name].variances for name in members], axis=0)
            rest += Errors(variances, np.column_stack(factors)).scaled(size)
        errors = {name: self._errors(name).scaled(1.0 if name == SIGNAL else size * rescaled[name]) for name in nominal}
        limit = partial(limiting.expected_limit, nominal[SIGNAL], rest, errors)
        today = limit()
        if (together := limit(uncertain) / today) < WORTH_SIMULATING:
            alone, best = min((limit([name]) / today, name) for name in uncertain)
            others = f", and of every sample by about {1 - together:.0%}" if together < alone - 0.05 else ""
            message = f"{self._limited_by(best)} would lower the limit by about {1 - alone:.0%}{others}."
            yield Finding("simulation", message)

    def _limited_by(self, name: str) -> str:
        return f"The simulation of {name} limits the result. Ten times as much of it"

    def record(self, core: Likelihood, events: float | None) -> Record:
        return super().record(core, events).finding(tuple(self._if_limited(events)))

    def _sources(self, prefix: str) -> Mapping[str, Source]:
        sources = {}
        for name, estimate in (self._signals | self._estimates).items():
            if name == SIGNAL and self._signals:
                continue
            statistics, parameters = estimate.terms(prefix + name, self.binning.labels)
            if name not in self._backgrounds and self.normalized and len(self.binning) == 1:
                statistics, parameters = (), ()  # all of the signal is in the one bin
            own = self._variations[name]
            nominal = estimate.nominal / self._built_with.get(name, 1.0)
            sources[name] = Source(
                nominal, statistics, tuple(own.modifiers), (*own.parameters, *parameters), self.normalized
            )
        return sources


class Templates(Simulated):
    """Yields in bins, merged where the simulation is too thin to say what the background is."""

    _targets: Array  # for each bin that the user gave, the one in use

    def _merge(self, sums: ChannelSums, merge: bool, risks: Mapping[int, Array]) -> Array:
        """The first of the given bins in each bin to use. Without `merge`, only negative yields are merged."""
        starts = merging.filled_bins(sums, merging.ENOUGH_EVENTS * merge, risks)
        if len(starts) < len(sums):
            reason = f" and at least {merging.ENOUGH_EVENTS:g} effective background events" * merge
            self.notes += (
                f"The {len(sums)} bins were merged into {len(starts)}, so that each has positive yields{reason}.",
            )
        if merge and not self._all_exact:
            filled, starts = len(starts), starts[merging.distinct_bins(sums.merged(starts), self._rate_sd)]
            self.notes += (merging.weak_note(len(starts)),) * (len(starts) < filled)
        return starts

    def _posteriors(self, fine: ChannelSums, starts: Array, ranks: Array) -> dict[str, YieldPosterior]:
        found = posteriors.of_backgrounds(fine, starts, posteriors.thin_parts(fine.merged(starts)), self._exact)
        return {name: each.rearranged(ranks) for name, each in found.items()}

    def _fill(
        self, fine: ChannelSums, starts: Array, ranks: Array | None = None, positions: Array | None = None
    ) -> None:
        """Estimate the yields in the bins that begin at the cells `starts`, which are in order of score.

        If the bins in use are in another order, `ranks` holds the place of each among those.
        """
        ordered, ranks = fine.merged(starts), np.arange(len(starts)) if ranks is None else ranks
        self._sums = ordered.gathered(np.argsort(ranks))
        sums = self._sums.signal
        signal = None if sums is None else estimates.signal_estimate(sums, SIGNAL in self._exact)
        positions = tails.middles(ordered)[ranks] if positions is None else positions
        self._adopt(self._posteriors(fine, starts, ranks), signal, None if self._all_exact else positions)

    @property
    def effective_events(self) -> Array:
        """(Σw)² / Σw² of the simulated background in each bin."""
        background = self._sums.background()
        return ratio(background.yields**2, background.variances)

    @abstractmethod
    def _given_yields(self, name: str) -> Array:
        """A component's yields in the bins that the user gave."""

    def _per_bin(self, name: str, relative: Array) -> Array:
        if len(relative) != len(self._targets):
            raise ValueError(f"A PerBin of {name} has {len(relative)} values, but there are {len(self._targets)} bins.")
        yields = self._given_yields(name)
        squares, sums, bins = (np.bincount(self._targets, each) for each in ((relative * yields) ** 2, yields, None))
        return ratio(np.sqrt(squares), np.abs(sums), np.bincount(self._targets, relative) / bins)

    def _fixed(self, parameter: str) -> dict[str, str]:
        return super()._fixed(parameter) | {f"{name} template": "exact" for name in self.samples if name in self._exact}
