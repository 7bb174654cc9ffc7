"""What the binned and the unbinned model do alike with scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mixinfer.models.mixture import SIGNAL, Mixture
from mixinfer.results.findings import Finding
from mixinfer.samples.scores import fingerprint, if_swapped, observed_scores
from mixinfer.support.validation import Array
from mixinfer.templates import simulation


class Scored(Mixture):
    """A model that counts observed scores between thresholds."""

    def counts(self, observed: Any) -> Array:
        return self.binning.count(observed_scores(observed, self.samples.values()))

    def fingerprints(self, observed: Any) -> tuple[str, ...]:
        return fingerprint(observed)

    def _if_swapped(self, ordered: Mapping[str, simulation.Sorted]) -> tuple[Finding, ...]:
        if SIGNAL not in ordered:
            return ()
        median = ordered[SIGNAL].quantiles(np.array(0.5))
        share = min(ordered[name].share_above(median) for name in self._backgrounds)
        doubts = if_swapped(share, min(each.effective_events for each in self.samples.values()))
        return tuple(Finding("swapped", each) for each in doubts)
