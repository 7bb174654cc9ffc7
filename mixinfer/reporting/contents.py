"""All that a report shows, as results that are already computed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mixinfer.priors import PriorLike

if TYPE_CHECKING:
    from pathlib import Path

    from matplotlib.axes import Axes

    from mixinfer.reporting.listing import Listing
    from mixinfer.results.check import Check
    from mixinfer.results.curve import Curve
    from mixinfer.results.fit import Fit
    from mixinfer.results.influence import Variations
    from mixinfer.results.yields import FittedYields


@dataclass(frozen=True)
class Section:
    """A further part of the page: a summary as text, drawings by name, each with its caption, and tables."""

    title: str
    text: str
    drawings: Mapping[str, tuple[str, Callable[[Axes], Any]]] = field(default_factory=dict)
    tables: Mapping[str, Listing] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class ReportContents:
    """What the tables, the figures and the page are made from. :class:`Report` describes the fields."""

    result: Mapping[str, Any]
    curve: Curve | None
    curves: Mapping[str, Curve]
    prior: PriorLike = None
    before: FittedYields | None = None
    after: FittedYields | None = None
    check: Check | None = None
    fit: Fit | None = None
    error_parts: Mapping[str, float] | None = None
    variations: Variations | None = None
    variables: Mapping[str, str] = field(default_factory=dict)  # what each channel's bins divide
    sections: tuple[Section, ...] = ()
    lead: str | None = None  # in place of the sentence of result
    more: Callable[[Path], Any] | None = None  # adds files to the unfinished folder
