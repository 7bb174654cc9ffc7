"""A sample of simulated events, and the forms of its variations."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.samples.totals import Weighting
from mixinfer.support.validation import Array, as_column, frozen, positive, within

SIGNAL, BACKGROUND = "signal", "background"


@dataclass(frozen=True)
class PerBin:
    """A variation that moves each bin on its own, by a log-normal factor.

    Parameters
    ----------
    relative
        The relative uncertainty: one number for all bins, or one for each.
    """

    relative: ArrayLike

    def __post_init__(self) -> None:
        values = as_column(np.atleast_1d(self.relative), "A per-bin uncertainty")
        if (values < 0).any():
            raise ValueError(f"A per-bin uncertainty must be 0 or more, not {values.min():g}.")
        object.__setattr__(self, "relative", frozen(values))


class Sample:
    """Classifier scores of simulated events, on any scale where larger is more signal-like.

    Parameters
    ----------
    scores
        One score per event, from simulation that the classifier never saw.
    weights
        The expected number of events that each simulated one stands for. Events of weight 0 are left out.
    total
        Rescales the weights to this sum. A sample with neither weights nor a total is only a shape.
    variations
        The simulator's uncertain inputs by name; a name used twice is one parameter. Each value is
        ``(down, up)`` at ∓1σ, as two samples, two arrays of weights for these events, or two factors on
        the yield; or one number, a relative uncertainty on the yield; or a :class:`PerBin`.
        Arrays take the place of the nominal weights (1, if there are none), and `total` rescales them alike.
        A varied sample has its own `total` if it states one, and the nominal yield if it is only a shape. Else
        its weights are expected events, unless the nominal sample has weights too: then both are rescaled alike.

    Examples
    --------
    >>> Sample([0.1, 0.5, 0.9], [1, 1, 2], total=100).weights.tolist()
    [25.0, 25.0, 50.0]
    """

    scores: Array
    weights: Array
    total: float | None
    _variations: dict[str, Any]
    _stated_total: bool

    def __init__(
        self,
        scores: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        total: float | None = None,
        variations: Mapping[str, Any] | None = None,
    ) -> None:
        values = as_column(scores, "scores", allow_infinite=True)
        if not len(values):
            raise ValueError("A sample needs at least one simulated event, but its scores are empty.")
        weighting = Weighting(len(values), None if weights is None else as_column(weights, "weights"), total)
        expected = weighting.expected
        kept = slice(None) if expected.all() else expected != 0
        self.__dict__.update(
            scores=frozen(values[kept]),
            weights=frozen(expected[kept]),
            total=None if weighting.is_shape else weighting.size,
            _stated_total=total is not None,
            _variations={name: _variation(name, each, values, weighting) for name, each in (variations or {}).items()},
        )

    @property
    def variations(self) -> Mapping[str, tuple[Sample, Sample] | tuple[float, float] | PerBin]:
        """By name: two samples in the units of `weights`, two factors on the yield, or a :class:`PerBin`."""
        return MappingProxyType(self._variations)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A Sample cannot be changed; make a new one.")

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        size = "shape only" if self.total is None else f"total {self.total:.6g}"
        varied = f", variations {list(self.variations)}" if self.variations else ""
        return f"<Sample of {len(self)} events ({self.effective_events:.4g} effective), {size}{varied}>"

    @cached_property
    def effective_events(self) -> float:
        """(Σw)² / Σw²: how many unweighted events would be as precise."""
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights))

    @cached_property
    def span(self) -> tuple[float, float]:
        """The lowest and the highest score."""
        return self.scores.min(), self.scores.max()

    @property
    def _weighting(self) -> Weighting:
        """What was said of this sample's size, for when it is a variation of another."""
        weights = None if self.total is None else self.weights
        return Weighting(len(self), weights, self.total if self._stated_total else None)


def _variation(name: str, given: Any, scores: Array, nominal: Weighting) -> Any:
    if isinstance(given, PerBin):
        return given
    if np.isscalar(given):
        up = 1 + positive(given, f"The relative uncertainty {name!r}")  # type: ignore[arg-type]
        return 1 / up, up
    if len(given := down_and_up(given)) != 2:
        raise ValueError(f"Variation {name!r} must be (down, up), but has {len(given)} entries.")
    with within(f"Variation {name!r}"):
        if all(np.isscalar(side) for side in given):
            return tuple(positive(side, "A factor on the yield") for side in given)
        if all(_like_scores(side, scores, nominal.expected / nominal.scale) for side in given):
            raise ValueError(
                "Plain arrays are other weights for the same events, but these look like their scores. "
                "Say which you mean, by giving each side as mi.Sample(scores, weights)."
            )
        sides = [side._weighting if isinstance(side, Sample) else as_column(side, "weights") for side in given]
        return tuple(
            Sample(side.scores if isinstance(side, Sample) else scores, weights)
            for side, weights in zip(given, nominal.varied(sides), strict=True)
        )


def _like_scores(side: Any, scores: Array, weights: Array) -> bool:
    """Whether a variation's side follows the scores, and lies far nearer to them than to the weights."""
    if isinstance(side, Sample) or np.shape(side) != scores.shape or len(scores) < 100:
        return False
    values = as_column(side, "weights")
    if not np.abs(values - scores).sum() < np.abs(values - weights).sum() / 2:
        return False
    return bool((values - scores).std() < scores.std() / 2)


def down_and_up(sides: Any) -> Any:
    """The two sides of a variation, which may be given by name."""
    if not isinstance(sides, Mapping):
        return sides
    if set(sides) != {"down", "up"}:
        raise ValueError(f"A variation's two sides are called 'down' and 'up', not {list(sides)}.")
    return sides["down"], sides["up"]


def joint_span(samples: Collection[Sample]) -> tuple[float, float]:
    return min(each.span[0] for each in samples), max(each.span[1] for each in samples)


def as_sample(given: Sample | ArrayLike) -> Sample:
    """Plain scores are a shape."""
    return given if isinstance(given, Sample) else Sample(given)


def required_total(total: float | None, role: str, purpose: str) -> float:
    """The expected number of events, or an error for a mere shape."""
    if total is None:
        raise ValueError(
            f"{purpose} needs the expected number of {role} events, but has only a shape. Give that sample weights "
            "or a total (or give the model signal=, if it has no samples)."
        )
    return total
