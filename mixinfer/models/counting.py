"""One count."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from mixinfer.models.mixture import SIGNAL, Mixture, Source, named_backgrounds
from mixinfer.priors import Free, PriorLike, Relative
from mixinfer.support.validation import Array, as_counts, positive


class CountingModel(Mixture):
    """One count, n ~ Poisson(b + s · efficiency).

    Parameters
    ----------
    b
        The expected background: a number, a prior, or a dictionary of them for several backgrounds.
    efficiency
        The share of the signal that is counted: a number or a prior. 0 makes a control region.
    signal
        The count that a theory predicts after the efficiency, which enables mu.

    Examples
    --------
    >>> import mixinfer as mi
    >>> model = mi.CountingModel(b=mi.Gamma(3.0, 0.5), efficiency=mi.Gamma(0.8, 0.08))
    >>> round(model.marginal_likelihood(7).posterior().upper_limit(0.9), 2)
    11.38
    """

    def __init__(self, b: PriorLike, efficiency: PriorLike = 1.0, *, signal: float | None = None) -> None:
        backgrounds = named_backgrounds(b)
        if any(prior is None or isinstance(prior, Relative | Free) for prior in backgrounds.values()):
            raise ValueError(
                "One count has no simulated yield for b to be relative to, and cannot measure b by itself. "
                "Give b as a number or a prior, such as mi.Gamma(3.0, 0.5)."
            )
        total = None if signal is None else positive(signal, "signal")
        super().__init__({SIGNAL: total} | dict.fromkeys(backgrounds), b, efficiency)

    def _sources(self, prefix: str) -> Mapping[str, Source]:
        return dict.fromkeys(self._expected, Source(np.ones(1)))

    def counts(self, observed: Any) -> Array:
        counts = as_counts(observed, "The observed count")
        if counts.size != 1:
            raise ValueError(f"A CountingModel takes one count, not {counts.size} numbers.")
        return counts.reshape(1)
