"""The full scores, with the ratio of their densities learned from simulation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.likelihood import Parameter
from mixinfer.likelihood.modifiers import ONE, Scale, Share
from mixinfer.models import known_ratio
from mixinfer.models.known_ratio import KnownRatioModel
from mixinfer.models.mixture import SIGNAL, Source, named_samples
from mixinfer.models.scored import Scored
from mixinfer.priors import PriorLike
from mixinfer.priors.families import STANDARD
from mixinfer.samples import Sample
from mixinfer.support.validation import positive
from mixinfer.templates import tails
from mixinfer.templates.cells import RankCells, choose_cells, fit_cells
from mixinfer.templates.estimates import YieldEstimate, gamma_factors, signal_estimate
from mixinfer.templates.limiting import Errors
from mixinfer.templates.merging import weak_note
from mixinfer.templates.posteriors import of_backgrounds
from mixinfer.templates.sums import ratio


class UnbinnedModel(Scored):
    """Each score enters through the ratio of the signal and background densities there.

    The log ratio is a penalized spline in the score's rank. Its uncertainty is integrated out, together with
    the density that the two samples have in common, so simulation and data are in effect fitted as three
    classes. The highest scores, where simulated background runs out, share one free ratio.

    For a ratio that you already trust, see :meth:`from_probabilities`, :meth:`from_log_ratios` and
    :meth:`from_densities`.

    Parameters
    ----------
    signal, background, b, efficiency, exact_templates
        As for :class:`BinnedModel`.
    """

    checked_bins = 30  # a smooth misfit would drown in the noise of more

    def __init__(
        self,
        signal: Sample | ArrayLike | Mapping[str, Sample],
        background: Sample | ArrayLike | Mapping[str, Sample],
        *,
        b: Any = None,
        efficiency: PriorLike = None,
        exact_templates: bool = False,
    ) -> None:
        if signal is None:
            raise ValueError("An unbinned model needs a signal; use a BinnedModel for a control region.")
        super().__init__(named_samples(signal, background), b, efficiency, exact_templates)
        projection, channel = self._sorted(None, 0)
        cells = choose_cells(channel, exact_templates, self._rate_sd)
        self.binning, self._sums = projection.binning(cells.thresholds), cells.sums
        self._smooth = fit_cells(cells, exact_templates)
        size = len(self._smooth.pooled)
        found = of_backgrounds(*channel.refined(cells.thresholds), cells.thin, self._exact, size)
        for name, yields in self._smooth.backgrounds.items():
            found[name].mean[:size] += yields
        assert cells.sums.signal is not None
        top = signal_estimate(cells.sums.signal, exact_templates)
        own = np.arange(len(self.binning)) >= size
        nominal = np.append(self._smooth.signal, top.nominal[size:])
        self._adopt(found, YieldEstimate(nominal, top.sds * own, top.own_variances * own), tails.middles(cells.sums))
        self.notes += (self._thin_note(cells),)

    def _thin_note(self, cells: RankCells) -> str:
        if cells.weak:
            return weak_note(cells.ordinary)
        if len(self.thresholds) <= cells.ordinary:
            return "The simulation is too thin for a smooth fit at any score, so this model is in effect binned."
        bins = "one bin" if cells.ordinary == 1 else f"{cells.ordinary} bins"
        return (
            f"Scores from {self.thresholds[-cells.ordinary]:.4g} up form {bins}, as simulated background is thin there."
        )

    def _errors(self, name: str) -> Errors:
        """In the fitted cells, those of the plain sums: near enough to say which sample limits the result."""
        errors, size = super()._errors(name), len(self._smooth.pooled)
        plain = np.maximum(self._own_sums(name).variances, errors.variances)
        return replace(errors, variances=np.append(plain[:size], errors.variances[size:]))

    def _sources(self, prefix: str) -> Mapping[str, Source]:
        sources, fit, labels = dict(super()._sources(prefix)), self._smooth, self.binning.labels
        if self._exact or not (size := len(fit.pooled)):
            return sources
        terms, top = tuple(map(str, range(fit.slopes.shape[1]))), len(labels) - size
        density = gamma_factors(f"{prefix}density", fit.pooled**-0.5, labels[:size])
        spline = Parameter(f"{prefix}log_ratio", STANDARD, terms, description=f"a spline of {len(terms)} terms")
        for name, source in sources.items():
            if name in self._signals:  # the fit is of their sum, so each keeps its own cells
                continue
            # The ratio moves only that share of a background which the fit describes.
            share = (
                np.ones(size) if name == SIGNAL else ratio(fit.backgrounds[name], self._estimates[name].nominal[:size])
            )
            sign = 1 if name == SIGNAL else -1
            logits, slopes = (
                np.pad(sign * each, ((0, top), (0, 0)))
                for each in (fit.logits[:, None], fit.slopes * share.clip(0, 1)[:, None])
            )
            common = Scale(density.rows + (ONE,) * top), Share(spline.rows, logits, slopes)
            sources[name] = replace(
                source, statistics=(*source.statistics, *common), parameters=(density, *source.parameters, spline)
            )
        return sources

    def _fixed(self, parameter: str) -> dict[str, str]:
        return super()._fixed(parameter) | ({"density ratio": "as fitted"} if self._exact else {})

    @staticmethod
    def from_probabilities(training_odds: float = 1.0, **priors: Any) -> KnownRatioModel:
        """A model for observed scores that are calibrated probabilities of being signal.

        Parameters
        ----------
        training_odds
            The signal's summed weight over the background's, in the classifier's training.
        priors
            ``b``, ``efficiency``, and ``signal``: the expected signal events, for mu.

        Returns
        -------
        Model
            Its observed data are the events' probabilities.
        """
        return KnownRatioModel(
            partial(known_ratio.of_probabilities, positive(training_odds, "training_odds")), **priors
        )

    @staticmethod
    def from_log_ratios(**priors: Any) -> KnownRatioModel:
        """For observed values of log(signal density / background density), one for each event.

        Parameters
        ----------
        priors
            As for :meth:`from_probabilities`.

        Returns
        -------
        Model
            Its observed data are the events' log ratios.
        """
        return KnownRatioModel(known_ratio.of_log_ratios, **priors)

    @staticmethod
    def from_densities(signal_density: Any, background_density: Any, /, **priors: Any) -> KnownRatioModel:
        """For two normalized densities of the score, as frozen SciPy distributions or as functions.

        Parameters
        ----------
        signal_density, background_density
            The density of the score in each class.
        priors
            As for :meth:`from_probabilities`.

        Returns
        -------
        Model
            Its observed data are the events' scores.
        """
        densities = (signal_density, background_density)
        return KnownRatioModel(partial(known_ratio.of_densities, *densities), densities=densities, **priors)
