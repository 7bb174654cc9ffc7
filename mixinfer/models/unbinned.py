"""The full scores, with the ratio of their densities learned from simulation."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from mixinfer.likelihood import Parameter
from mixinfer.likelihood.modifiers import Modifier, Scale, Share
from mixinfer.models import known_ratio
from mixinfer.models.known_ratio import KnownRatioModel
from mixinfer.models.mixture import SIGNAL, Source, named_samples
from mixinfer.models.scored import Scored
from mixinfer.models.templates import gamma_factors
from mixinfer.priors import PriorLike
from mixinfer.priors.families import STANDARD
from mixinfer.samples import Sample
from mixinfer.support.validation import Array, positive
from mixinfer.templates.binning import Binning
from mixinfer.templates.cells import choose_cells
from mixinfer.templates.ratio_fit import fit_ratio, spline_terms
from mixinfer.templates.simulation import Sorted
from mixinfer.templates.variations import variation_terms


class UnbinnedModel(Scored):
    """Each score enters through the ratio of the signal and background densities there.

    The log ratio is a penalized spline in the score's rank. Its uncertainty is integrated out, together with
    the density that the two samples have in common, so simulation and data are in effect fitted as three
    classes. The highest scores, where simulated background runs out, share one free ratio.

    The parameters are those of :class:`BinnedModel`. For a ratio that you already trust, see
    :meth:`from_probabilities`, :meth:`from_log_ratios` and :meth:`from_densities`.
    """

    checked_bins = 30  # a smooth misfit would drown in the noise of more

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
        ordered = {name: Sorted(sample) for name, sample in self.samples.items()}
        self._cells = choose_cells(ordered, exact_templates)
        self.binning, size = Binning.between(self._cells.thresholds), len(self._cells.positions)
        self._terms = spline_terms(self._cells.positions, self._cells.ordinary)
        self._own = np.union1d(0, np.arange(size)[-self._cells.ordinary :])  # the cells with a free ratio
        self._fit()
        self._variations = {
            name: variation_terms(sample, size, partial(self._log_ratios, name), _no_bins)
            for name, sample in self.samples.items()
        }
        self.notes += self._thin_note()
        self.findings += self._if_swapped(ordered)

    def _thin_note(self) -> tuple[str, ...]:
        ordinary = self._cells.ordinary
        if len(self.thresholds) <= ordinary:
            return ("The simulation is too thin for a smooth fit at any score, so this model is in effect binned.",)
        bins = "one bin" if ordinary == 1 else f"{ordinary} bins"
        return (f"Scores from {self.thresholds[-ordinary]:.4g} up form {bins}, as simulated background is thin there.",)

    def _fit(self) -> None:
        sums, scales = self._cells.sums, self._cells.scales
        # The backgrounds act as one sample, whose events weigh as each one's do where it has events.
        amounts = {name: self._smooth_share(name) for name in self._backgrounds}
        shares = {name: amount / sum(amounts.values()) for name, amount in amounts.items()}
        scale = sum(shares[name] * scales[name] for name in shares)
        signal = sums[SIGNAL].yields / scales[SIGNAL]
        background = np.sum([sums[name].yields for name in shares], axis=0) / scale
        for events in (signal, background):
            events[self._own] += 0.5  # Jeffreys' half event, where the ratio has nothing else to hold it
        offsets = np.log(scale / scales[SIGNAL])
        ratio = fit_ratio(signal, background, offsets - offsets.mean(), *self._terms)
        # A normal error on the logit would raise the mean of the rarer class.
        variances = (ratio.slopes**2).sum(axis=1) * (not self._exact)
        self._logits = (ratio.logits + np.tanh(ratio.logits / 2) * np.minimum(variances, 1) / 2)[:, None]
        self._pooled, share = signal + background, expit(self._logits[:, 0])
        self._nominal = {SIGNAL: self._pooled * share * scales[SIGNAL]}
        self._nominal |= {name: self._pooled * (1 - share) * scale * shares[name] for name in shares}
        # The top cells take gamma errors: a normal logit would make their few events too sure of some background.
        top = self._cells.ordinary
        self._slopes, self._top_sds = np.pad(ratio.slopes[:-top, :-top], ((0, top), (0, 0))), {}
        for name, each in sums.items():
            mean, sd = (moment[-top:] for moment in each.gamma_moments())
            self._nominal[name][-top:], self._top_sds[name] = (
                each.yields[-top:] if self._exact else mean,
                sd / mean,
            )

    def _smooth_share(self, name: str) -> Array:
        sums, scales = self._cells.sums, self._cells.scales
        if not (rest := [other for other in self._backgrounds if other != name]):
            return np.ones(len(self._cells.positions))
        rest_yields, rest_scale = (
            sum(sums[other].yields for other in rest),
            np.max([scales[other] for other in rest], axis=0),
        )
        return expit(self._smooth_log_ratio(sums[name].yields, scales[name], rest_yields, rest_scale))

    def _smooth_log_ratio(self, first: Array, first_scale: Array, second: Any, second_scale: Array) -> Array:
        offsets = np.log(second_scale / first_scale)
        floor = np.zeros(len(first))
        floor[self._own] = 0.5 * (np.minimum(first, second)[self._own] <= 0)
        counts = np.maximum(first, 0) / first_scale + floor, second / second_scale + floor
        return fit_ratio(*counts, offsets - offsets.mean(), *self._terms).logits - offsets

    def _log_ratios(self, name: str, varied: Sample) -> Array:
        # Reweighted events have no noise of their own, so they count as if there were many more of them.
        same_events = np.array_equal(varied.scores, self.samples[name].scores)
        scale = self._cells.scales[name] * (1e-3 if same_events else 1)
        return self._smooth_log_ratio(self.binning.yields(varied), scale, self._cells.sums[name].yields, scale)

    def _sources(self, prefix: str) -> Mapping[str, Source]:
        labels, sources = self.binning.labels, {}
        common: tuple[Parameter, ...] = ()
        if smooth := len(labels) - self._cells.ordinary:
            terms = tuple(map(str, range(self._slopes.shape[1])))
            common = (
                gamma_factors(f"{prefix}density", self._pooled[:smooth] ** -0.5, labels[:smooth]),
                Parameter(f"{prefix}log_ratio", STANDARD, terms, description=f"a spline of {len(terms)} terms"),
            )
        for name, nominal in self._nominal.items():
            variations, parameters = self._variations[name]
            statistics: list[Modifier] = []
            if not self._exact:
                top = gamma_factors(f"{prefix}{name}_simulation", self._top_sds[name], labels[smooth:])
                parameters, sign = (*parameters, *common, top), 1 if name == SIGNAL else -1
                statistics.append(Scale(common[0].rows + top.rows if common else top.rows))
                statistics += [Share(ratio.rows, sign * self._logits, sign * self._slopes) for ratio in common[1:]]
            sources[name] = Source(nominal, tuple(statistics), variations, parameters)
        return sources

    def _fixed(self, parameter: str) -> dict[str, str]:
        return super()._fixed(parameter) | ({"density ratio": "as fitted"} if self._exact else {})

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


def _no_bins(relative: Array) -> Array:
    raise ValueError(
        "An unbinned model has no bins for a PerBin array to refer to; give one number, or a varied sample."
    )
