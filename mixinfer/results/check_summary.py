"""What a check says of its p-value and of each nuisance parameter, and how that is shown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mixinfer.support.display import Rows, rounded

SUSPECT_P_VALUE = 0.01  # at most one right model in a hundred is doubted
MOST_LISTED = 10
Impacts = tuple[Mapping[str, tuple[float, float]], Mapping[str, float]]  # by name, largest first; and their noise


@dataclass(frozen=True)
class Nuisance:
    """One nuisance parameter, or one bin's entry of one.

    Attributes
    ----------
    median, interval
        Of its posterior; the interval holds the central 68%.
    pull, width
        The posterior's mean less the prior's, and its sd, both in prior sds. None for a free parameter.
    peak_impact, limit_impact
        The changes in the result when it moves down, and up, by one posterior sd. None without a limit.
    unit
        ``"σ"`` for a variation, whose value is in standard deviations of the simulator's input.
    group
        The parameter that this is one bin's entry of, if any.
    """

    name: str
    median: float
    interval: tuple[float, float]
    pull: float | None
    width: float | None
    peak_impact: tuple[float, float]
    limit_impact: tuple[float, float] | None
    unit: str = ""
    group: str = ""


def verdict(p_value: float | None, freedom: int, at_most: bool = False) -> str:
    """The predictive p-value, and how to read it."""
    if p_value is None:
        return "none: the model leaves nothing to test"
    if p_value < SUSPECT_P_VALUE:
        return f"{'at most ' * at_most}{p_value:.2g} (the model does NOT describe the data)"
    untested = "no real test: there are no more bins than free parameters, so only a large deficit could show"
    return f"{p_value:.2g} ({'no clear misfit' if freedom > 0 else untested})"


def errors_in_words(errors: tuple[float, float], results: Sequence[str]) -> str:
    """The errors of the impacts on the peak and on the limit, for those among `results`."""
    named = dict(zip(("peak", "limit"), errors, strict=True))
    return " and ".join(f"{named[on]:.1g} on the {on}" for on in results)


def impact_table(groups: Mapping[str, list[Nuisance]], impacts: Mapping[str, Impacts]) -> Rows:
    """A row for each group, ranked by its impact on the limit if there is one, and else on the peak."""
    if not groups:
        return []
    rows = [["Nuisance", "68% interval", "Pull", *(f"On the {on}" for on in impacts)]]
    for name in list(impacts.get("limit", impacts["peak"])[0])[:MOST_LISTED]:
        each, several = max(groups[name], key=lambda each: abs(each.pull or 0)), len(groups[name]) > 1
        pull = "free" if each.pull is None else "up to " * several + f"{each.pull:+.2f} ± {each.width:.2f}"
        interval = "" if several else " to ".join(rounded(edge, 4) for edge in each.interval) + each.unit
        rows.append(
            [name, interval, pull, *(_pair(own[name], noise[name], several) for own, noise in impacts.values())]
        )
    if len(groups) > MOST_LISTED:
        rows.append([f"and {len(groups) - MOST_LISTED} more", *[""] * (len(rows[0]) - 1)])
    return rows


def _pair(impact: tuple[float, float], noise: float, summed: bool) -> str:
    text = f"±{rounded(impact[1], 2)}" if summed else " / ".join("+" * int(x >= 0) + rounded(x, 2) for x in impact)
    return text if max(map(abs, impact)) > noise else f"({text})"
