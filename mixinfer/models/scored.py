"""What the binned and the unbinned model do alike with scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mixinfer import binning
from mixinfer.checks import Array
from mixinfer.models.mixture import SIGNAL, Mixture
from mixinfer.samples import Sample
from mixinfer.scores import fingerprint, if_swapped, observed_scores


class Scored(Mixture):
    """A model that counts observed scores between thresholds."""

    samples: dict[str, Sample]
    thresholds: Array

    def counts(self, observed: Any) -> Array:
        return binning.count(observed_scores(observed, self.samples.values()), self.thresholds)

    def fingerprints(self, observed: Any) -> tuple[str, ...]:
        return fingerprint(observed)

    def _order_note(self, ordered: Mapping[str, binning.Sorted]) -> tuple[str, ...]:
        if SIGNAL not in ordered:
            return ()
        median = ordered[SIGNAL].quantiles(np.array(0.5))
        share = min(ordered[name].share_above(median) for name in self._backgrounds)
        return if_swapped(share, min(each.effective_events for each in self.samples.values()))
