"""A sample of simulated events, and the forms of its variations."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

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
        Varied weights are rescaled by `total` along with the nominal ones, unless their sample has a `total`
        of its own. A varied sample that is only a shape gets the nominal yield.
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
        raw = np.ones(len(values)) if weights is None else as_column(weights, "weights")
        if len(raw) != len(values):
            raise ValueError(f"There are {len(values)} scores but {len(raw)} weights.")
        summed = positive(raw.sum(), "The sum of the weights")
        scale = 1.0 if total is None else positive(total, "total") / summed
        kept = slice(None) if raw.all() else raw != 0
        has_yield = weights is not None or total is not None
        self.__dict__.update(
            scores=frozen(values[kept]),
            weights=frozen(raw[kept] * scale),
            total=float(summed if total is None else total) if has_yield else None,
            _stated_total=total is not None,
        )
        self.__dict__["_variations"] = {
            name: self._variation(name, given, values, raw, scale) for name, given in (variations or {}).items()
        }

    @property
    def variations(self) -> Mapping[str, tuple[Sample, Sample] | tuple[float, float] | PerBin]:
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

    def _variation(self, name: str, given: Any, scores: Array, weights: Array, scale: float) -> Any:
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
            if all(_like_scores(side, scores, weights) for side in given):
                raise ValueError(
                    "Plain arrays are other weights for the same events, but these look like their scores. "
                    "Say which you mean, by giving each side as mi.Sample(scores, weights)."
                )
            return tuple(self._varied_sample(side, scores, scale) for side in given)

    def _varied_sample(self, side: Any, scores: Array, scale: float) -> Sample:
        if not isinstance(side, Sample):
            return Sample(scores, as_column(side, "weights") * scale)
        if side.total is None:
            return Sample(side.scores, total=self.weights.sum())
        return side if side._stated_total else Sample(side.scores, side.weights * scale)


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
