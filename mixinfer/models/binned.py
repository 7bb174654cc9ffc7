"""Neal's model: counts in bins of the score."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from mixinfer.models.mixture import SIGNAL, named_samples
from mixinfer.models.scored import Scored
from mixinfer.models.templates import Templates
from mixinfer.priors import PriorLike
from mixinfer.samples import Sample, joint_span
from mixinfer.templates import simulation
from mixinfer.templates.binning import as_thresholds
from mixinfer.templates.simulation import Sorted


class BinnedModel(Scored, Templates):
    """Counts in bins of the score, with expectation s · efficiency · p + b · q.

    Parameters
    ----------
    signal, background
        Simulated scores as a :class:`Sample` or an array. `background` may be a dictionary of several, and
        `signal` may be None in a control region.
    thresholds
        The inner edges of the bins; one number is a single cut. By default they are chosen from the simulation.
        Bins with fewer than 5 effective background events are merged; `.thresholds` holds those in use.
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
        signal: Sample | ArrayLike | None,
        background: Sample | ArrayLike | Mapping[str, Sample],
        thresholds: ArrayLike | None = None,
        *,
        b: Any = None,
        efficiency: PriorLike = None,
        exact_templates: bool = False,
    ) -> None:
        samples = named_samples(signal, background)
        super().__init__({name: sample.total for name, sample in samples.items()}, b, efficiency)
        ordered = {name: Sorted(sample) for name, sample in samples.items()}
        if thresholds is None:
            backgrounds = [ordered[name] for name in self._backgrounds]
            candidates = simulation.candidate_thresholds(ordered.get(SIGNAL), backgrounds)
        else:
            candidates = as_thresholds(thresholds)
        merge = thresholds is None or not exact_templates
        sums = {name: each.sums(candidates) for name, each in ordered.items()}
        self._set_bins(samples, sums, candidates, set() if exact_templates else set(samples), merge)
        edges = ", ".join(f"{edge:.4g}" for edge in self.thresholds[:20]) + ", ..." * (len(self.thresholds) > 20)
        self.notes += (*self._merge_note(merge), f"Thresholds: {edges or 'none'}.")
        self.findings += self._if_swapped(ordered) + self._if_thin()
        if thresholds is not None and len(candidates) and not len(self.thresholds):
            low, high = joint_span(samples.values())
            raise ValueError(
                f"None of the thresholds leaves {simulation.ENOUGH_EVENTS:g} effective background events on both "
                f"sides; the simulated scores run from {low:.4g} to {high:.4g}. Move the thresholds, simulate "
                "more background, or leave them out to have them chosen."
            )
