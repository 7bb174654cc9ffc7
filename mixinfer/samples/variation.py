"""The forms of a variation that are more than a pair of sides."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.samples.axes import Axis, is_series, read_contents
from mixinfer.samples.reweight import Reweight
from mixinfer.support.validation import as_column, frozen, positive

LIKE_A_FACTOR = 0.9  # above this a relative uncertainty, unless exactly 1, is more likely a datacard's 0.98 or 1.02


@dataclass(frozen=True)
class PerBin:
    """A variation that moves each bin on its own, by a log-normal factor.

    Parameters
    ----------
    relative
        The relative uncertainty: one number for all bins, or one for each. The labels of a pandas Series are matched
        to a histogram's categories.
    """

    relative: ArrayLike
    axis: Axis | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        values = as_column(np.ravel(self.relative), "A per-bin uncertainty")
        if (values < 0).any():
            raise ValueError(f"A per-bin uncertainty must be 0 or more, not {values.min():g}.")
        if is_series(self.relative):
            object.__setattr__(self, "axis", read_contents(self.relative, "A per-bin uncertainty").axis)
        object.__setattr__(self, "relative", frozen(values))


@dataclass(frozen=True, eq=False)
class Variation:
    """A variation with one side only, with a prior of its own, or that is to be left as it is.

    Parameters
    ----------
    down, up
        The sample where the variation's parameter is −1 and +1, in any form that a pair ``(down, up)`` takes.
        A side that is left out mirrors the other: a factor of 1.25 stands opposite one of 1/1.25.
    prior
        The parameter's prior; by default the standard normal. ``mi.Uniform(0, 1)`` says that the truth lies
        between the nominal sample and `up`.
    as_given
        Take the sides' yields as exact, instead of allowing for their own statistical error.

    Examples
    --------
    >>> import mixinfer as mi
    >>> generator = mi.Variation(up=[100, 24], prior=mi.Uniform(0, 1))
    >>> model = mi.HistogramModel([1, 5], mi.Histogram([100, 20], variations={"generator": generator}))
    >>> model.marginal_likelihood([98, 23]).nuisances["generator"]
    'Uniform(0, 1)'
    """

    down: Any = None
    up: Any = None
    _: KW_ONLY
    prior: Any = None
    as_given: bool = False

    def __post_init__(self) -> None:
        if not self.sides:
            raise ValueError("A variation needs at least one side, down or up.")
        if not isinstance(self.as_given, bool | np.bool_):
            raise TypeError(f"as_given must be true or false, not {self.as_given!r}.")

    @property
    def sides(self) -> list[Any]:
        """Those that were given."""
        return [side for side in (self.down, self.up) if side is not None]

    def with_sides(self, sides: list[Any]) -> Variation:
        """The same, with others in place of the `sides`."""
        return replace(self, down=None if self.down is None else sides[0], up=None if self.up is None else sides[-1])

    def mapped(self, change: Callable[[Any], Any]) -> Variation:
        return self.with_sides([change(side) for side in self.sides])

    def simplest(self) -> Variation | tuple[Any, Any]:
        """The plain pair, if that says it all."""
        return (self.down, self.up) if len(self.sides) == 2 and self.prior is None and not self.as_given else self


def down_and_up(sides: Any) -> Any:
    """The two sides of a variation, which may be given by name. One that is not named is None."""
    if not isinstance(sides, Mapping):
        return sides
    if not sides or not set(sides) <= {"down", "up"}:
        raise ValueError(f"A variation's two sides are called 'down' and 'up', not {list(sides)}.")
    return sides.get("down"), sides.get("up")


def as_variation(name: str, given: Any) -> Variation | PerBin:
    """Any of the forms that users give, as one of two."""
    if isinstance(given, PerBin | Variation):
        return given
    if isinstance(given, Reweight):
        raise ValueError(
            f"The variation {name!r} is a Reweight, which only a model's simulated samples and histograms can have. "
            "Here, give its weights at −1σ and +1σ as (down, up)."
        )
    if np.isscalar(given):
        up = 1 + positive(given, f"The relative uncertainty {name!r}")  # type: ignore[arg-type]
        if up > 1 + LIKE_A_FACTOR and up != 2:
            raise ValueError(
                f"The relative uncertainty {name!r} is {up - 1:g}, which would mean {up - 1:.0%}. Write 1.7% as 0.017, "
                f"not as a factor or a percentage. If it is meant, give its factors: down {1 / up:.3g} and up {up:.3g}."
            )
        return Variation(1 / up, up)
    if len(sides := down_and_up(given)) != 2:
        raise ValueError(
            f"Variation {name!r} must be (down, up), but has {len(sides)} entries. For one side, give {{'up': ...}}."
        )
    return Variation(*sides)
