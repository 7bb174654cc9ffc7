"""Giving some of a likelihood's parameters other priors."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mixinfer.likelihood import Likelihood, Parameter
from mixinfer.likelihood.modifiers import Scale
from mixinfer.likelihood.space import STACKED
from mixinfer.priors import Free, Normal, PowerLaw, Prior, PriorLike, Relative, as_prior
from mixinfer.priors.families import STANDARD
from mixinfer.support.validation import listed, one_of


def items(priors: Mapping[str, PriorLike]) -> Iterable[tuple[str, PriorLike]]:
    if not isinstance(priors, Mapping) or not all(isinstance(name, str) for name in priors):
        raise TypeError("Give the priors in a dictionary by name, as in {'jes': mi.Normal(0, 2), 'lumi': 1.0}.")
    return priors.items()


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """* stands for any text and ? for one character. Brackets stand for themselves, as they hold a bin's label."""
    expression = re.compile(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL)
    return [name for name in names if expression.fullmatch(name)]


def rows_of(core: Likelihood, pattern: str, aliases: Mapping[str, tuple[str, ...]] | None = None) -> list[str]:
    """The rows that a name or a pattern stands for. Only its own name frees a fixed one."""
    free = {row: (row,) for row in core.rows} | {each.name: each.rows for each in core.parameters}
    named = {row: (row,) for row in core.fixed} | dict(aliases or {}) | free
    if core.interest in (pattern, *named.get(pattern, ())):
        raise ValueError(
            f"{pattern} is the parameter of interest, which has no prior in a curve. Give one to the curve's "
            "upper_limit or posterior (--prior)."
        )
    if pattern in named or not is_pattern(pattern):
        return list(named[one_of(pattern, named, "parameter")])
    if not (found := matching(pattern, free)):
        raise ValueError(f"No free parameter matches {pattern!r}. They are {listed(core.slices)}.")
    return [row for name in found for row in free[name]]


def applied(core: Likelihood, by_row: Mapping[str, PriorLike]) -> Likelihood:
    """The likelihood with these priors, or held at these numbers. A row that was fixed becomes free."""
    factors = {
        row for part in core.components for each in part.modifiers if isinstance(each, Scale) for row in each.rows
    }
    freed = [
        Parameter(row, Normal(value, 1.0), shared=True, bounds=(0.0 if row in factors else -math.inf, math.inf))
        for row, value in core.fixed.items()
        if row in by_row
    ]
    parameters, fixed = [], {row: value for row, value in core.fixed.items() if row not in by_row}
    for whole in (*core.parameters, *freed):
        for part, given in _parts(whole, by_row):
            new = part if given is None else _with_prior(part, given)
            if isinstance(new, Parameter):
                parameters += _valid_vectors(new)
            else:
                fixed |= dict.fromkeys(part.rows, new)
    return core.changed(parameters=tuple(parameters), fixed=fixed)


def _parts(whole: Parameter, by_row: Mapping[str, PriorLike]) -> Iterator[tuple[Parameter, Any]]:
    """The parameter with what it is given, or None. A vector whose rows differ in that is taken apart."""
    given = [by_row.get(row) for row in whole.rows]
    for row in (row for row in whole.rows if by_row.get(row, 0) is None):
        raise TypeError(f"The prior on {row} must be a number or a prior, not None.")
    if whole.labels is None or all(each is given[0] for each in given):
        yield whole, given[0]
        return
    if kept := [index for index, each in enumerate(given) if each is None]:
        labels = tuple(whole.labels[index] for index in kept)
        yield replace(whole, prior=_columns(whole.prior, len(given), kept), labels=labels, description=""), None
    for index, (row, own) in enumerate(zip(whole.rows, given, strict=True)):
        if own is not None:
            yield replace(whole, name=row, prior=_columns(whole.prior, len(given), (index, 0)), labels=None), own


def _columns(prior: Prior, size: int, index: Any) -> Prior:
    family: Any = type(prior)
    return family(*(np.broadcast_to(each, (size, 1))[index] for each in (prior.mean, prior.sd)))


def _valid_vectors(parameter: Parameter) -> list[Parameter]:
    """A vector's prior holds columns, which only some families can. For the others, each row stands alone."""
    if parameter.labels is None or np.ndim(parameter.prior.mean):
        return [parameter]
    if type(parameter.prior) in STACKED:
        return [replace(parameter, prior=_columns(parameter.prior, len(parameter.rows), slice(None)))]
    return [replace(parameter, name=row, labels=None) for row in parameter.rows]


def _with_prior(old: Parameter, given: PriorLike) -> Parameter | float:
    """Bounds that were stated beside the old prior stay, and so does a floor at 0."""
    what, positive = f"The prior on {old.name}", old.domain[0] >= 0
    if isinstance(given, Relative | Free):
        given = given.factor
    prior = given if isinstance(given, Normal) else as_prior(given, what, lowest=0.0 if positive else -math.inf)
    if not isinstance(prior, Prior):
        return prior
    if isinstance(prior, PowerLaw):
        if not positive:
            raise ValueError(f"{what} cannot be {prior}, which has no negative values. Use mi.Uniform(lower, upper).")
        if prior.typical == 1 and (typical := float(np.mean(old.nominal))) > 0:
            prior = PowerLaw(prior.exponent, typical=typical)
    if isinstance(prior, Normal) and (prior.mean, prior.sd) == (0, 1):
        prior = STANDARD
    new = replace(old, prior=prior, description="", flat_under_count=False).within(
        0.0 if positive else -math.inf, math.inf
    )
    lower, upper = new.domain
    if lower >= upper or (
        prior.proper and not (prior.quantile(np.array(-6.0)) < upper and lower < prior.quantile(np.array(6.0)))
    ):
        raise ValueError(f"{what}, {prior}, has next to no probability within its bounds, {list(new.bounds)}.")
    return new
