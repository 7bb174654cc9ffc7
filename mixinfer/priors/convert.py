"""From what users pass as a prior, SciPy's distributions included, to a Prior."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

from mixinfer.priors.base import Prior
from mixinfer.priors.families import ByMeanAndSd, Normal, TruncatedNormal
from mixinfer.priors.from_scipy import from_scipy, is_scipy

PriorLike = Any  # a Prior, a frozen SciPy distribution or a number


def as_prior(given: PriorLike, what: str, *, lowest: float = 0.0) -> Prior | float:
    """A Prior with no mass below `lowest`, or a known value."""
    if isinstance(given, Real):
        if not (math.isfinite(given) and float(given) >= lowest):
            raise ValueError(f"{what} must be a finite number, {lowest:g} or more, not {given}.")
        return float(given)
    if isinstance(given, ByMeanAndSd) and np.broadcast(given.mean, given.sd).size > 1:
        raise ValueError(f"{what} takes one distribution, but this {type(given).__name__} has several means or sds.")
    if isinstance(given, Normal) and math.isfinite(lowest):
        return TruncatedNormal(given.mean, given.sd, lower=lowest, name=given.name)
    if isinstance(given, Prior):
        if given.lower < lowest:
            raise ValueError(f"{what} cannot be below {lowest:g}, but its prior {given} reaches there.")
        return given
    if is_scipy(given):
        return from_scipy(given, lowest)
    raise TypeError(
        f"{what} must be a number, a prior such as mi.Gamma(mean, sd), or a continuous SciPy "
        f"distribution with its parameters, such as stats.t(4, 100, 3), not {given!r}."
    )
