"""The forks that NUTS cannot be trusted to cross, so that each side needs chains of its own."""

from __future__ import annotations

from dataclasses import dataclass

from mixinfer.inference.branches import affordable
from mixinfer.inference.direct.curve import forks_along
from mixinfer.inference.forks import Fork
from mixinfer.inference.location import layout, locate
from mixinfer.likelihood import Likelihood
from mixinfer.support.validation import Array

UNCROSSED = 5.0  # the depth of a dip that a chain crosses too seldom in a thousand draws
SPAN_DEPTH = 5.0  # forks are sought at the signals within this of the peak


@dataclass(frozen=True)
class Splits:
    """The `forks` that are split, and the names of the deep ones that are `missed`, as there would be too many."""

    forks: tuple[Fork, ...] = ()
    missed: tuple[str, ...] = ()

    @classmethod
    def of(cls, core: Likelihood, counts: Array) -> Splits:
        location = locate(core, counts[None])
        forks = forks_along(core, counts, location, layout(core, counts[None], location, SPAN_DEPTH)[1])
        # Shallow dips slow the chains down too, but in a large model each split costs minutes.
        split = affordable([each for each in forks if each.depth > UNCROSSED or not core.large])
        return cls(tuple(split), tuple(each.name for each in forks if each not in split and each.depth > UNCROSSED))
