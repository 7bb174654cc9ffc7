"""Sums over the simulated events in each bin, and what they say of its true yield."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixinfer.support.validation import Array

UNSEEN_EVENTS = 0.4  # with 0.25, 200 PINGU events give 11% false peaks
EXACT = 1e-9  # the relative variance of a yield that is taken as exact


def ratio(numerator: Array, denominator: Array, otherwise: Array | float = 0.0) -> Array:
    """The quotient where the denominator is positive."""
    positive = denominator > 0
    return np.where(positive, numerator / np.where(positive, denominator, 1), otherwise)


@dataclass(frozen=True)
class Sums:
    """For each bin: Σw, Σw², Σ|w|, and then Σg and Σg² of the smoothed sizes g.

    `regularity` is κ, which is 1 where neighbouring events have equal weights.
    """

    columns: Array  # (5, bins)
    regularity: float = 1.0

    @classmethod
    def of_histogram(cls, yields: Array, variances: Array) -> Sums:
        """From Σw and Σw² alone. Only negative weights can make Σw² exceed (Σw)², and only then is Σ|w| guessed."""
        sizes = yields
        if (variances > np.maximum(yields, 0) ** 2 * (1 + 1e-6)).any():
            size = min(np.sqrt(variances[variances > 0].min()), variances.sum() / np.abs(yields).sum())
            sizes = np.maximum(np.abs(yields), np.minimum(variances / size, 5 * np.abs(yields) + 10 * variances**0.5))
        return cls(np.array([yields, variances, sizes, sizes, variances], dtype=float))

    @property
    def yields(self) -> Array:
        return self.columns[0]

    @property
    def variances(self) -> Array:
        return self.columns[1]

    @property
    def sizes(self) -> Array:
        return self.columns[2]

    @property
    def events(self) -> Array:
        """The effective events in each bin, whatever their signs."""
        return ratio(self.sizes**2, self.variances)

    @cached_property
    def weight(self) -> float:
        """Σw²/Σ|w| of all events."""
        return float(self.variances.sum() / self.sizes.sum())

    @cached_property
    def net(self) -> float:
        """Σw/Σ|w| of all events: 1 without negative weights, and 0.2 with 40% of them."""
        return float(np.clip(self.yields.sum() / self.sizes.sum(), 0, 1))

    @property
    def signed(self) -> bool:
        return self.net < 1 - 1e-9

    def merged(self, starts: Array) -> Sums:
        """The sums for bins that begin at the indices `starts`."""
        return replace(self, columns=np.add.reduceat(self.columns, starts, axis=1))

    def gathered(self, targets: Array) -> Sums:
        """The sums after each bin has been added to the one that `targets` names."""
        return replace(self, columns=np.array([np.bincount(targets, column) for column in self.columns]))

    def scaled(self, factor: float) -> Sums:
        return replace(self, columns=self.columns * factor ** np.array([1, 2, 1, 1, 2])[:, None])

    @cached_property
    def scales(self) -> Array:
        """The size c of one effective event's weight. A bin's own Σw²/Σ|w| misses the large weights that are rare."""
        sizes = np.maximum(ratio(self.variances, self.sizes), ratio(self.columns[4], self.columns[3]))
        filled = np.flatnonzero(sizes > 0)
        return np.interp(np.arange(len(sizes)), filled, sizes[filled])

    def moments(self, prior_share: Array | float = 1.0) -> tuple[Array, Array]:
        """The mean and variance of each bin's true yield; for equal weights, those under Jeffreys' prior."""
        scales, prior = self.scales, prior_share * (1 - self.regularity / 2)
        # A heavy event not yet seen is allowed for in the bins whose own events are light.
        heavy = np.maximum(scales, scales**0.25 * self.weight**0.75)
        mean = self.yields + self.net * (prior * scales + UNSEEN_EVENTS * (heavy - scales))
        return mean, self.sizes * scales + prior * scales**2 + UNSEEN_EVENTS * (heavy**2 - scales**2)


@dataclass(frozen=True)
class ChannelSums:
    """The sums of a channel's signal, and of the `parts` of its backgrounds.

    A part is a background, or a group of its events whose weights lie far from the others'. `owners` names the
    background of each.
    """

    signal: Sums | None
    parts: tuple[Sums, ...]
    owners: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.parts[0].yields)

    def _each(self, change: Callable[[Sums], Sums]) -> ChannelSums:
        return ChannelSums(self.signal and change(self.signal), tuple(map(change, self.parts)), self.owners)

    def merged(self, starts: Array) -> ChannelSums:
        return self._each(lambda sums: sums.merged(starts))

    def gathered(self, targets: Array) -> ChannelSums:
        return self._each(lambda sums: sums.gathered(targets))

    def scaled(self, factors: Mapping[str, float]) -> ChannelSums:
        parts = (each.scaled(factors[name]) for name, each in zip(self.owners, self.parts, strict=True))
        return replace(self, parts=tuple(parts))

    def background(self, name: str | None = None) -> Sums:
        """The plain sums of one background, or of all."""
        own = [each for owner, each in zip(self.owners, self.parts, strict=True) if name in (None, owner)]
        return Sums(np.sum([each.columns for each in own], axis=0), min(each.regularity for each in own))
