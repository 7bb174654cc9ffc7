"""A sample of simulated events, and the forms of its variations."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from copy import copy
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.samples.columns import as_events, column_names
from mixinfer.samples.reweight import Reweight
from mixinfer.samples.totals import Weighting
from mixinfer.samples.variation import PerBin, Variation, as_variation
from mixinfer.support.validation import Array, as_column, frozen, positive, within

SIGNAL, BACKGROUND = "signal", "background"


class Sample:
    """Classifier scores of simulated events, on any scale where larger is more signal-like.

    Parameters
    ----------
    scores
        One score per event, from simulation that the classifier never saw. For templates in two to four variables,
        such as a score and an energy, a row for each event: an array, or a table whose columns have names.
    weights
        The expected number of events that each simulated one stands for. Events of weight 0 are left out.
    total
        Rescales the weights to this sum. A sample with neither weights nor a total is only a shape.
    variations
        The simulator's uncertain inputs by name; a name used twice is one parameter. Each value is
        ``(down, up)`` at ∓1σ, as two samples, two arrays of weights for these events, or two factors on
        the yield; or one number, a relative uncertainty on the yield; or a :class:`PerBin`; or a
        :class:`Variation`, for one side only or another prior; or a :class:`Reweight`.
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
    columns: tuple[str, ...] | None  # the names of the variables, if there are several and they have any
    exact_total: bool  # whether the total was stated, so that it has no statistical error
    _variations: dict[str, Any]
    _stated_total: bool
    _dropped: tuple[Array, Array] | None  # the scores of all rows, and which were kept, if any had a weight of 0

    def __init__(
        self,
        scores: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        total: float | None = None,
        variations: Mapping[str, Any] | None = None,
    ) -> None:
        values, columns = as_events(scores, "scores"), column_names(scores)
        if not len(values):
            raise ValueError("A sample needs at least one simulated event, but its scores are empty.")
        weighting = Weighting(len(values), None if weights is None else as_column(weights, "weights"), total)
        expected = weighting.expected
        kept = slice(None) if expected.all() else expected != 0
        self.__dict__.update(
            scores=frozen(values[kept]),
            weights=frozen(expected[kept]),
            total=None if weighting.is_shape else weighting.size,
            columns=columns,
            exact_total=total is not None,
            _stated_total=total is not None,
            _dropped=None if isinstance(kept, slice) else (frozen(values), kept),
            _variations={
                name: _variation(name, each, values, columns, weighting) for name, each in (variations or {}).items()
            },
        )

    @property
    def variations(self) -> Mapping[str, tuple[Sample, Sample] | tuple[float, float] | PerBin | Variation | Reweight]:
        """By name: two samples in the units of `weights`, two factors on the yield, or a :class:`PerBin`.

        A :class:`Variation` that says more than its pair of sides stays one, with sides of those two kinds.
        """
        return MappingProxyType(self._variations)

    @property
    def variables(self) -> int:
        """How many numbers each event has."""
        return np.size(self.scores[0])

    def in_columns(self, columns: tuple[str, ...] | None, variables: int) -> Sample:
        """The same events with their variables in this order, or an error if they are other variables."""
        if self.variables != variables or (columns and self.columns and set(columns) != set(self.columns)):
            raise ValueError(
                f"All samples need the same variables, not {self.columns or self.variables} and {columns or variables}."
            )
        if not columns or not self.columns or columns == self.columns:
            return self

        def ordered(given: Any) -> Any:
            return given.in_columns(columns, variables) if isinstance(given, Sample) else given

        other, order = copy(self), [self.columns.index(name) for name in columns]
        vars(other).update(
            scores=frozen(self.scores[:, order]),
            _dropped=self._dropped and (self._dropped[0][:, order], self._dropped[1]),
            columns=columns,
            _variations={
                name: each
                if isinstance(each, PerBin | Reweight)
                else as_variation(name, each).mapped(ordered).simplest()  # type: ignore[union-attr]
                for name, each in self._variations.items()
            },
        )
        return other

    @property
    def given_rows(self) -> tuple[Array, Array]:
        """The scores and weights with the rows of weight 0 too, so that they line up with those of a variation."""
        if self._dropped is None:
            return self.scores, self.weights
        scores, kept = self._dropped
        weights = np.zeros(len(scores))
        weights[kept] = self.weights
        return scores, weights

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A Sample cannot be changed; make a new one.")

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        size = "shape only" if self.total is None else f"total {self.total:.6g}"
        varied = f", variations {list(self.variations)}" if self.variations else ""
        return f"<Sample of {len(self)} events ({self.effective_events:.4g} effective), {size}{varied}>"

    @cached_property
    def summed(self) -> float:
        """The sum of the weights, which is the number of events in a mere shape."""
        return float(self.weights.sum())

    @cached_property
    def effective_events(self) -> float:
        """(Σw)² / Σw²: how many unweighted events would be as precise."""
        return float(self.summed**2 / (self.weights @ self.weights))

    @cached_property
    def span(self) -> tuple[float, float]:
        """The lowest and the highest score."""
        return self.scores.min(), self.scores.max()

    @property
    def _weighting(self) -> Weighting:
        """What was said of this sample's size, for when it is a variation of another."""
        weights = None if self.total is None else self.weights
        return Weighting(len(self), weights, self.total if self._stated_total else None)


def _variation(name: str, given: Any, scores: Array, columns: tuple[str, ...] | None, nominal: Weighting) -> Any:
    if isinstance(given, Reweight):
        return given.of_rows(np.flatnonzero(nominal.expected), nominal.rows)
    if isinstance(variation := as_variation(name, given), PerBin):
        return variation
    with within(f"Variation {name!r}"):
        if all(np.isscalar(side) for side in variation.sides):
            return variation.mapped(lambda side: positive(side, "A factor on the yield")).simplest()
        if all(_like_scores(side, scores, nominal.expected / nominal.scale) for side in variation.sides):
            raise ValueError(
                "Plain arrays are other weights for the same events, but these look like their scores. "
                "Say which you mean, by giving each side as mi.Sample(scores, weights)."
            )
        stated = [
            side._weighting if isinstance(side, Sample) else as_column(side, "weights") for side in variation.sides
        ]
        sides = []
        for side, weights in zip(variation.sides, nominal.varied(stated), strict=True):
            own = side.in_columns(columns, np.size(scores[0])) if isinstance(side, Sample) else None
            sides.append(Sample(scores if own is None else own.scores, weights))
            vars(sides[-1]).update(columns=columns, exact_total=own is not None and own.exact_total)
            if own is not None:
                vars(sides[-1]).update(_dropped=own._dropped)
        return variation.with_sides(sides).simplest()


def _like_scores(side: Any, scores: Array, weights: Array) -> bool:
    """Whether a variation's side follows the scores, and lies far nearer to them than to the weights."""
    if isinstance(side, Sample) or np.shape(side) != scores.shape or len(scores) < 100:
        return False
    values = as_column(side, "weights")
    if not np.abs(values - scores).sum() < np.abs(values - weights).sum() / 2:
        return False
    return bool((values - scores).std() < scores.std() / 2)


def in_common_columns(samples: Mapping[str, Sample]) -> dict[str, Sample]:
    """The samples with their variables in the order of the first that names them."""
    first = next((each for each in samples.values() if each.columns), next(iter(samples.values())))
    return {name: each.in_columns(first.columns, first.variables) for name, each in samples.items()}


def joint_span(samples: Collection[Sample]) -> tuple[float, float]:
    return min(each.span[0] for each in samples), max(each.span[1] for each in samples)


def as_sample(given: Sample | ArrayLike) -> Sample:
    """Plain scores are a shape."""
    return given if isinstance(given, Sample) else Sample(given)


def one_score(sample: Sample, purpose: str) -> Sample:
    """The sample, or an error if its events have several variables."""
    if sample.variables > 1:
        raise ValueError(f"{purpose} needs one score for each event, not {sample.variables} variables.")
    return sample


def required_total(total: float | None, role: str, purpose: str) -> float:
    """The expected number of events, or an error for a mere shape."""
    if total is None:
        raise ValueError(
            f"{purpose} needs the expected number of {role} events, but has only a shape. Give that sample weights "
            "or a total (or give the model signal=, if it has no samples)."
        )
    return total
