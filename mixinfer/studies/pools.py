"""The simulated events that pseudo-experiments are made of."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.models.mixture import named_samples
from mixinfer.samples import Sample


class Pool:
    """Scored events to draw pseudo-experiments from, as Neal does.

    The pool gives the scores. How many signal and background events there are is still the model's to say.

    Parameters
    ----------
    signal, background
        Each a :class:`Sample` or an array of scores. Events are drawn in proportion to their weights.
    replace
        False uses no event twice in one experiment, as in Neal's notes. Experiments that take a share x of
        the pool then vary less than real ones, by a factor 1 − x in variance.
    """

    def __init__(self, signal: Sample | ArrayLike, background: Sample | ArrayLike, *, replace: bool = True):
        if signal is None or isinstance(background, Mapping):
            raise TypeError("A Pool takes one sample of signal and one of background.")
        self.samples, self.replace = named_samples(signal, background), replace
        if not replace and any(np.ptp(each.weights) for each in self.samples.values()):
            raise ValueError("Events of unequal weights cannot be drawn without replacement; use replace=True.")

    def __repr__(self) -> str:
        signal, background = map(len, self.samples.values())
        return f"<Pool of {signal} signal and {background} background events, replace={self.replace}>"
