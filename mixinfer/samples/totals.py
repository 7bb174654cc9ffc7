"""The one rule for totals: how many events each simulated one stands for, nominal or varied."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixinfer.support.validation import Array, positive

# A variation's two sides straddle the nominal yield. Their weights are in other units than the rule says if the
# sides' mean is off by more than this factor, and the other reading leaves at most this share of that distance.
OFF_CENTRE, BETTER_READING = 1.1, 0.25
LONE_OFF_CENTRE = 3.0  # the same factor, for a variation with one side


@dataclass(frozen=True, eq=False)
class Weighting:
    """What was said of the size of some simulated events.

    Attributes
    ----------
    rows
        How many events there are.
    weights, total
        Their weights and the sum to rescale these to, if given. With neither, the events are only a shape.
    """

    rows: int
    weights: Array | None = None
    total: float | None = None

    def __post_init__(self) -> None:
        if self.weights is not None and len(self.weights) != self.rows:
            raise ValueError(f"There are {self.rows} events but {len(self.weights)} weights.")

    @property
    def is_shape(self) -> bool:
        return self.weights is None and self.total is None

    @cached_property
    def summed(self) -> float:
        """The sum of the weights as given; the number of events, if they have none."""
        return self.rows if self.weights is None else positive(self.weights.sum(), "The sum of the weights")

    @property
    def size(self) -> float:
        """The sum of `expected`."""
        return float(self.summed) if self.total is None else positive(self.total, "total")

    @property
    def scale(self) -> float:
        return self.size / self.summed

    @property
    def expected(self) -> Array:
        """The expected events that each row stands for; 1 in a shape."""
        return self._times(self.scale)

    def varied(self, sides: Sequence[Weighting | Array]) -> list[Array]:
        """The weights of a variation's sides, in the units of `expected`.

        An array takes the place of this sample's weights, which are 1 if it has none, and is rescaled with them.
        Other events have their own total if they state one, and this sample's if they are only a shape. Else their
        weights are expected events, unless this sample has weights too: then both are rescaled alike.
        """
        readings = [self._read(side) for side in sides]
        taken, otherwise = (
            abs(np.mean([math.log(max(total, 1e-300) / self.size) for total in totals]))
            for totals in ([weights.sum() for weights, _ in readings], [total for _, total in readings])
        )
        # A lone side straddles nothing, so only a gross difference tells.
        if taken > math.log(OFF_CENTRE if len(sides) > 1 else LONE_OFF_CENTRE) and otherwise < BETTER_READING * taken:
            totals = " and ".join(f"{weights.sum():.4g}" for weights, _ in readings)
            raise ValueError(
                f"Its sides come to {totals} events, against a nominal {self.size:.4g}, so their weights seem to be "
                "in other units. Give the nominal sample weights too, and each side whole weights in the same "
                "units, not factors on them. If the yields are meant, give each side its own total."
            )
        return [weights for weights, _ in readings]

    def _read(self, side: Weighting | Array) -> tuple[Array, float]:
        """The side's weights by the rule, and its total by the other reading that a user might have meant."""
        if not isinstance(side, Weighting):
            own = Weighting(self.rows, side)
            return side * self.scale, own.summed if self.weights is None else float(side @ self.expected)
        if side.is_shape:
            return side._times(self.size / side.rows), self.size
        if self.is_shape:
            raise ValueError(
                "Its side has weights or a total, but the nominal sample is only a shape, so their yields cannot be "
                "compared. Give the nominal sample weights or a total too."
            )
        if side.total is not None:
            return side.expected, side.size
        if self.weights is None:
            return side.expected, side.summed * self.scale
        return side._times(self.scale), side.summed

    def _times(self, factor: float) -> Array:
        return np.full(self.rows, factor) if self.weights is None else self.weights * factor
