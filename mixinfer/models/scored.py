"""What the models of simulated scores do alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mixinfer.models.templates import Simulated
from mixinfer.priors import PriorLike
from mixinfer.samples import Sample
from mixinfer.samples.scores import fingerprint, observed_events, refuse_swapped
from mixinfer.support.validation import Array
from mixinfer.templates.projections import Projection, project
from mixinfer.templates.simulation import SortedChannel


class Scored(Simulated):
    """A model that counts observed events between thresholds on a score."""

    def __init__(self, samples: Mapping[str, Sample], b: Any, efficiency: PriorLike, exact: bool) -> None:
        self.samples, self._all_exact, self._exact = samples, exact, set(samples) if exact else set()
        super().__init__({name: sample.total for name, sample in samples.items()}, b, efficiency)

    def _sorted(self, thresholds: Any, enough: float) -> tuple[Projection, SortedChannel]:
        """The samples' one score, and their events in its order."""
        projection = project(self.samples, thresholds, self._factors(), enough)
        channel = SortedChannel(projection.samples, self._factors())
        self.notes += projection.notes
        if channel.signal is not None and projection.score is None:
            median = channel.signal.quantiles(np.array(0.5))
            share = min(channel.share_above(median, name) for name in self._backgrounds)
            refuse_swapped(share, min(each.effective_events for each in self.samples.values()))
        return projection, channel

    def counts(self, observed: Any) -> Array:
        """The observed events in each bin in use.

        Parameters
        ----------
        observed
            The scores of the observed events.

        Returns
        -------
        numpy.ndarray
            One count for each bin in use.
        """
        return self.binning.count(observed_events(observed, self.samples.values()))

    def fingerprints(self, observed: Any) -> tuple[str, ...]:
        several = self.binning.projection is not None  # their columns may come in any order, among others
        return fingerprint(observed_events(observed, self.samples.values()) if several else observed)
