"""Neal's model: counts in bins of the score."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.models.mixture import named_samples
from mixinfer.models.scored import Scored
from mixinfer.models.templates import Templates
from mixinfer.priors import PriorLike
from mixinfer.samples import Sample, joint_span
from mixinfer.support.validation import Array
from mixinfer.templates import merging
from mixinfer.templates.posteriors import risks
from mixinfer.templates.projections import Grid, Projection


class ScoredBins(Scored, Templates):
    """Bins between thresholds on the score, or the cells of a grid in several variables."""

    _projection: Projection

    def _use(self, candidates: Array, starts: Array) -> None:
        """Take the bins that begin at `starts` among those between the `candidates`."""
        thresholds, self._candidates = candidates[starts[1:] - 1], candidates
        self.binning = self._projection.binning(thresholds)
        self._targets = self._projection.given_bins(merging.targets_of(starts, len(candidates) + 1))
        if not self._projection.cell_labels:
            edges = ", ".join(f"{edge:.4g}" for edge in thresholds[:20]) + ", ..." * (len(thresholds) > 20)
            self.notes += (f"Thresholds: {edges or 'none'}.",)

    def _given_yields(self, name: str) -> Array:
        sample, score = self._sample(name), self._projection.score
        if self._projection.cell_labels and isinstance(score, Grid):
            return np.bincount(score.cells(sample.scores), sample.weights, len(self._targets))
        return self._projection.binning(self._candidates).yields(sample)


class BinnedModel(ScoredBins):
    """Counts in bins of the score, with expectation s · efficiency · p + b · q.

    Parameters
    ----------
    signal, background
        Simulated scores as a :class:`Sample` or an array. Either may be a dictionary of several, and
        `signal` may be None in a control region.
    thresholds
        The inner edges of the bins; one number is a single cut. By default they are chosen from the simulation.
        Bins with fewer than 5 effective background events are merged; `.thresholds` holds those in use.
        For events with several variables, give a list of edges for each. By default the bins are then bands of
        like signal-to-background ratio.
    b
        The expected background in the whole sample: a number, a prior, :class:`Relative` or :class:`Free`, or
        a dictionary with one for each background.
    efficiency
        The share of the signal that enters the sample. With neither this nor `b`, the model is a pure
        mixture in f.
    exact_templates
        Treat p and q as known, as Neal does, instead of integrating out the simulation's finite size.
    """

    def __init__(
        self,
        signal: Sample | ArrayLike | Mapping[str, Sample] | None,
        background: Sample | ArrayLike | Mapping[str, Sample],
        thresholds: Any = None,
        *,
        b: Any = None,
        efficiency: PriorLike = None,
        exact_templates: bool = False,
    ) -> None:
        super().__init__(named_samples(signal, background), b, efficiency, exact_templates)
        merge = thresholds is None or not exact_templates
        self._projection, channel = self._sorted(thresholds, merging.ENOUGH_EVENTS * merge)
        given = self._projection.thresholds
        candidates = channel.default_thresholds() if given is None else given
        sums, several = channel.sums(candidates), len(channel.parts) > 1
        starts = self._merge(
            sums, merge, risks(*channel.refined(candidates)) if several and not exact_templates else {}
        )
        if given is not None and len(given) and len(starts) == 1:
            low, high = joint_span(self.samples.values())
            raise ValueError(
                f"None of the thresholds leaves {merging.ENOUGH_EVENTS:g} effective background events on both "
                f"sides; the simulated scores run from {low:.4g} to {high:.4g}. Move the thresholds, simulate "
                "more background, or leave them out to have them chosen."
            )
        self._use(candidates, starts)
        self._fill(*(channel.refined(candidates[starts[1:] - 1]) if several else (sums, starts)))
