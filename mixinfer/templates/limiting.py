"""How much of a limit is owed to each sample's finite size, in a normal approximation."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from mixinfer.samples import SIGNAL
from mixinfer.support.validation import Array

MORE = 10.0  # times as much simulation
LIMIT_IN_SDS = 1.645  # the median 90% limit under a flat prior


@dataclass(frozen=True)
class Errors:
    """A covariance of the yields in bins: diag(`variances`) + `factors` @ `factors`.T."""

    variances: Array
    factors: Array

    def __add__(self, other: Errors) -> Errors:
        return Errors(self.variances + other.variances, np.hstack([self.factors, other.factors]))

    def scaled(self, factor: Array | float) -> Errors:
        """Those of the yields times a number, or times one for each bin."""
        return Errors(self.variances * factor**2, self.factors * np.reshape(factor, (-1, 1)))

    def information(self, signal: Array) -> float:
        """The inverse variance of the signal's strength."""
        weighted = self.factors.T / self.variances
        overlap, gram = weighted @ signal, weighted @ self.factors + np.eye(len(weighted))
        return float(signal @ (signal / self.variances) - overlap @ np.linalg.solve(gram, overlap))


def expected_limit(signal: Array, rest: Errors, samples: Mapping[str, Errors], enlarged: Collection[str] = ()) -> float:
    """The strength that lies `LIMIT_IN_SDS` above 0, where its own events and errors count too.

    `samples` holds each one's errors from its finite size, and `rest` all others. Those that are `enlarged` have
    `MORE` times their events.
    """
    errors = {name: own.scaled(MORE**-0.5) if name in enlarged else own for name, own in samples.items()}
    of_signal, background = errors.pop(SIGNAL), sum(errors.values(), rest)
    limit, before, floor = 1 / signal.sum(), 0.0, 1e-12 * background.variances.max()
    for _ in range(6):  # the limit enters only through its own noise, so few rounds are needed
        both = background + of_signal.scaled(limit)
        information = Errors(both.variances + limit * signal + floor, both.factors).information(signal)
        limit, before = LIMIT_IN_SDS * max(information, 1e-100) ** -0.5, limit
        if abs(limit - before) < 0.05 * limit:  # it only decides a piece of advice
            break
    return limit
