"""The full scores, with the ratio of their densities learned from simulation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, ndtr, ndtri

from mixinfer import binning
from mixinfer.binning import Sorted, Sums
from mixinfer.checks import Array, frozen, positive
from mixinfer.models import known_ratio
from mixinfer.models.binned import named_samples
from mixinfer.models.known_ratio import KnownRatioModel
from mixinfer.models.mixture import SIGNAL, Mixture, Source
from mixinfer.models.observed import observed_scores
from mixinfer.models.ratio_fit import fit_ratio, spline_terms
from mixinfer.models.variations import STANDARD, variation_terms
from mixinfer.priors import Gamma, PriorLike
from mixinfer.rates import Parameter
from mixinfer.rates.modifiers import Scale, Share
from mixinfer.samples import Sample

# Steps of the signal's normal score. The ratio changes so little within one that finer steps gain nothing.
STEP, EXACT_STEP = 0.2, 0.02
TOP_EVENTS = 2.0  # effective background events among the highest scores, which share one free ratio
END_EVENTS = 0.5
POOLED_EVENTS = 5.0  # of both classes together, in each other cell


class UnbinnedModel(Mixture):
    """Each score enters through the ratio of the signal and background densities there.

    The log ratio is a penalized spline in the score's rank. Its uncertainty is integrated out, together with
    the density that the two samples have in common, so simulation and data are in effect fitted as three
    classes. The highest scores, where simulated background runs out, share one free ratio.

    The parameters are those of :class:`BinnedModel`. For a ratio that you already trust, see
    :meth:`from_probabilities`, :meth:`from_log_ratios` and :meth:`from_densities`.
    """

    def __init__(
        self,
        signal: Sample | ArrayLike,
        background: Sample | ArrayLike | Mapping[str, Sample],
        *,
        b: Any = None,
        efficiency: PriorLike = None,
        exact_templates: bool = False,
    ) -> None:
        if signal is None:
            raise ValueError("An unbinned model needs a signal; use a BinnedModel for a control region.")
        self.samples, self._exact = named_samples(signal, background), exact_templates
        super().__init__({name: sample.total for name, sample in self.samples.items()}, b, efficiency)
        self._sorted = {name: Sorted(sample) for name, sample in self.samples.items()}
        self._choose_cells()
        self._fit()
        self._variations = {
            name: variation_terms(sample, len(self._positions), partial(self._log_ratios, name), _no_bins)
            for name, sample in self.samples.items()
        }
        if len(self.thresholds):
            self.notes = (
                f"Scores from {self.thresholds[-1]:.4g} up share one ratio, as simulated background runs out there.",
            )

    def _choose_cells(self) -> None:
        """Narrow cells in the score's rank, each with enough events of the two classes together."""
        signal, step = self._sorted[SIGNAL], EXACT_STEP if self._exact else STEP
        edges = binning.usable_thresholds(
            signal.quantiles(ndtr(np.arange(-2.2, 3.3, step))), list(self._sorted.values())
        )
        sums = {name: each.sums(edges) for name, each in self._sorted.items()}
        backgrounds = [sums[name] for name in self._backgrounds]
        coarse = binning.merge_from_the_top([sums[SIGNAL]], backgrounds, binning.ENOUGH_EVENTS)
        # How heavy events are, seen or not, is judged over stretches that hold enough of them.
        lengths, self._scales, boosts = np.diff(coarse, append=len(edges) + 1), {}, {}
        for name, each in sums.items():
            boosts[name], self._scales[name] = np.repeat(
                _cautious(each.merged(coarse), self._exact), lengths, axis=1
            )
        above = np.cumsum(sum(sums[name].yields for name in self._backgrounds)[::-1])[::-1]
        heaviest = np.max([self._scales[name] / boosts[name] for name in self._backgrounds], axis=0)
        top = max(coarse[-1], np.flatnonzero(above >= TOP_EVENTS * heaviest * (1 - 1e-9)).max(initial=0))
        if any(each.yields[top:].sum() < 0 for each in sums.values()):
            top = coarse[-1]
        events = sum(np.maximum(each.yields, 0) / self._scales[name] for name, each in sums.items())
        starts, held = [top], 0.0
        for cell in range(top - 1, 0, -1):
            held += events[cell]
            signed = any(each.yields[cell : starts[-1]].sum() < 0 for each in sums.values())
            if held >= (1e-9 if self._exact else POOLED_EVENTS) and not signed:
                starts.append(cell)
                held = 0.0
        while len(starts) > 1 and any(each.yields[: starts[-1]].sum() < 0 for each in sums.values()):
            starts.pop()
        firsts = np.unique([0, *starts])
        self.thresholds = frozen(edges[firsts[1:] - 1])
        self._sums = {name: each.merged(firsts) for name, each in sums.items()}
        self._scales = {name: np.maximum.reduceat(scales, firsts) for name, scales in self._scales.items()}
        self._yields = {
            name: np.add.reduceat(each.yields * boosts[name], firsts).clip(0) for name, each in sums.items()
        }
        shares = self._sums[SIGNAL].yields / self._scales[SIGNAL].mean() + 0.01
        self._positions = ndtri((np.cumsum(shares) - shares / 2) / shares.sum())

    def _fit(self) -> None:
        cells = np.arange(len(self._positions))
        self._terms = spline_terms(self._positions, [cells == end for end in {0, cells[-1]}])
        signal_scale = self._scales[SIGNAL]
        # The backgrounds act as one sample, whose events weigh as each one's do where it has events.
        amounts = {name: self._smooth_share(name) for name in self._backgrounds}
        shares = {name: amount / sum(amounts.values()) for name, amount in amounts.items()}
        scale = sum(shares[name] * self._scales[name] for name in shares)
        signal = self._yields[SIGNAL] / signal_scale
        background = sum(self._yields[name] for name in shares) / scale
        # Jeffreys' half event, in the two cells whose ratio has nothing else to hold it.
        ends = END_EVENTS * np.isin(cells, [0, cells[-1]])
        regularity = min(self._sums[name].regularity for name in shares)
        signal, background = signal + ends, background + ends * (2 - regularity)
        offsets = np.log(scale / signal_scale)
        self._ratio = fit_ratio(signal, background, offsets - offsets.mean(), *self._terms)
        # A normal error on the logit raises the mean of the rarer class, on top of the half event.
        logits, variances = self._ratio.logits, (self._ratio.slopes**2).sum(axis=1)
        self._ratio = replace(self._ratio, logits=logits + np.tanh(logits / 2) * np.minimum(variances, 1) / 2)
        self._pooled = signal + background
        self._nominal = {SIGNAL: self._pooled * expit(self._ratio.logits) * signal_scale}
        self._nominal |= {
            name: self._pooled * expit(-self._ratio.logits) * scale * share for name, share in shares.items()
        }

    def _smooth_share(self, name: str) -> Array:
        if len(self._backgrounds) == 1:
            return np.ones(len(self._positions))
        rest = [other for other in self._backgrounds if other != name]
        rest_yields = sum(self._sums[other].yields for other in rest)
        rest_scale = np.max([self._scales[other] for other in rest], axis=0)
        return expit(
            self._smooth_log_ratio(self._sums[name].yields, self._scales[name], rest_yields, rest_scale)
        )

    def _smooth_log_ratio(self, first: Array, first_scale: Array, second: Any, second_scale: Array) -> Array:
        offsets = np.log(second_scale / first_scale)
        floor = np.zeros(len(first))
        floor[[0, -1]] = 0.5 * (np.minimum(first, second)[[0, -1]] <= 0)
        counts = np.maximum(first, 0) / first_scale + floor, second / second_scale + floor
        return fit_ratio(*counts, offsets - offsets.mean(), *self._terms).logits - offsets

    def _log_ratios(self, name: str, varied: Sample) -> Array:
        # Reweighted events have no noise of their own, so they count as if there were many more of them.
        same_events = np.array_equal(varied.scores, self.samples[name].scores)
        scale = self._scales[name] * (1e-3 if same_events else 1)
        return self._smooth_log_ratio(
            binning.yields(varied, self.thresholds), scale, self._sums[name].yields, scale
        )

    def _sources(self, prefix: str) -> tuple[tuple[str, ...], Mapping[str, Source]]:
        labels = binning.bin_labels(self.thresholds)
        sources = {
            name: Source(nominal, variations=self._variations[name][0], parameters=self._variations[name][1])
            for name, nominal in self._nominal.items()
        }
        if self._exact:
            return labels, sources
        common = Gamma(np.ones((len(labels), 1)), self._pooled[:, None] ** -0.5)
        density = Parameter(
            f"{prefix}density", common, labels, description=f"a gamma in each of {len(labels)} cells"
        )
        terms = tuple(map(str, range(self._ratio.slopes.shape[1])))
        ratio = Parameter(
            f"{prefix}log_ratio", STANDARD, terms, description=f"a spline of {len(terms)} terms"
        )
        for name, source in sources.items():
            sign = 1 if name == SIGNAL else -1
            statistics = (
                Scale(density.rows),
                Share(ratio.rows, sign * self._ratio.logits[:, None], sign * self._ratio.slopes),
            )
            sources[name] = replace(
                source, statistics=statistics, parameters=(*source.parameters, density, ratio)
            )
        return labels, sources

    def _fixed(self, parameter: str) -> dict[str, str]:
        return super()._fixed(parameter) | ({"density ratio": "as fitted"} if self._exact else {})

    def counts(self, observed: Any) -> Array:
        return binning.count(observed_scores(observed, list(self._sorted.values())), self.thresholds)

    @staticmethod
    def from_probabilities(training_odds: float = 1.0, **priors: Any) -> KnownRatioModel:
        """For observed scores that are calibrated probabilities of being signal.

        `training_odds` is the signal's summed weight over the background's, in the classifier's training.
        `priors` are ``b``, ``efficiency`` and ``signal`` (the expected signal events, for mu).
        """
        return KnownRatioModel(
            partial(known_ratio.of_probabilities, positive(training_odds, "training_odds")), **priors
        )

    @staticmethod
    def from_log_ratios(**priors: Any) -> KnownRatioModel:
        """For observed values of log(signal density / background density), one for each event."""
        return KnownRatioModel(known_ratio.of_log_ratios, **priors)

    @staticmethod
    def from_densities(signal_density: Any, background_density: Any, /, **priors: Any) -> KnownRatioModel:
        """For two normalized densities of the score, as frozen SciPy distributions or as functions."""
        densities = (signal_density, background_density)
        return KnownRatioModel(partial(known_ratio.of_densities, *densities), densities=densities, **priors)


def _cautious(sums: Sums, exact: bool) -> Array:
    """The factor on each stretch's yield, and the weight of one of its events, allowing for unseen heavy ones."""
    events = np.maximum(sums.yields, sums.scales)
    mean, variance = sums.with_unseen_events(events, events * sums.scales)
    return np.array([np.ones_like(mean) if exact else mean / events, variance / mean])


def _no_bins(relative: Array) -> Array:
    raise ValueError(
        "An unbinned model has no bins for a PerBin array to refer to; give one number, or a varied sample."
    )
