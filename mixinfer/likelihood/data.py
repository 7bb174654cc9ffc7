"""What experiments measure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mixinfer.support.validation import Array


@dataclass(frozen=True, eq=False)
class Data:
    """Observed, Asimov or simulated data, with the experiments on the first axis.

    Attributes
    ----------
    counts
        Shape (experiments, bins).
    auxiliary
        Shape (experiments, rows): how far each parameter's auxiliary measurement is from the one that its constraint
        term states, or None if none is. It multiplies x in that term, or log x if the measurement is a count. So it is
        the change of a count, or the change of a normal measurement over its variance.
    """

    counts: Array
    auxiliary: Array | None = None

    @classmethod
    def repeated(cls, counts: Array, times: int) -> Data:
        return cls(np.broadcast_to(counts, (times, len(counts))))

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, experiments: Any) -> Data:
        return Data(self.counts[experiments], None if self.auxiliary is None else self.auxiliary[experiments])
