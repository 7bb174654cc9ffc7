"""A continuous parameter that acts through the events' weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.support.validation import Array, as_column, first_rows


@dataclass(frozen=True, eq=False)
class Reweight:
    """A variation whose parameter, such as a spectral index, multiplies each event's weight by a smooth function.

    It is integrated out under its prior, unless ``parameter=`` names it. Then the prior only gives its range.

    Parameters
    ----------
    factors
        From one value of the parameter to a factor for each event, or for each bin of a histogram. It is called a few
        dozen times when a model is built, and never after.
    prior
        A proper prior. A side on which it has no bound ends five standard deviations out.
    keep_total
        Rescale the factors so that the sample's total stays as it is, and only its shape changes.

    Examples
    --------
    >>> import numpy as np, mixinfer as mi
    >>> energy = np.array([0.5, 1, 2])
    >>> index = mi.Reweight(lambda index: energy ** (2 - index), mi.Uniform(1, 4))
    >>> model = mi.HistogramModel(mi.Histogram([100, 100, 100], variations={"index": index}), [9, 9, 9])
    >>> [round(each, 2) for each in model.marginal_likelihood([409, 209, 109], parameter=("mu", "index")).peak]
    [2.0, 3.0]
    """

    factors: Callable[[float], ArrayLike]
    prior: Any
    _: KW_ONLY
    keep_total: bool = False

    def __post_init__(self) -> None:
        if not callable(self.factors):
            raise TypeError(
                "A Reweight takes a function and then a prior, as in "
                f"mi.Reweight(lambda index: energy ** (2 - index), mi.Uniform(1.5, 3.5)), not {self.factors!r:.60}."
            )

    def of_rows(self, rows: Array, given: int) -> Reweight:
        """For some of the `given` events, or for all in another order. Its factors are then checked."""
        return replace(self, factors=partial(_checked, self.factors, rows, given))


def _checked(factors: Callable[[float], ArrayLike], rows: Array, given: int, value: float) -> Array:
    found = np.asarray(factors(value))
    if found.ndim and found.size != given:
        raise ValueError(f"Its function must give {given} factors, one for each event or bin, not {found.size}.")
    # An event of weight 0 is no part of the sample, whatever its factor.
    used = np.zeros(given, dtype=bool)
    used[rows] = True
    column = as_column(np.where(used, found.ravel(), 1), f"The factor at {value:.4g}")
    if (column < 0).any():
        raise ValueError(f"The factor at {value:.4g} is negative in {first_rows(column < 0)}.")
    return column[rows]
