"""The words and figures of a check's summary."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING

from mixinfer.results.findings import finding_rows
from mixinfer.results.summary import limit
from mixinfer.support.display import Rows, rounded

if TYPE_CHECKING:
    from mixinfer.results.check import Check, Nuisance

SUSPECT_P_VALUE = 0.01
MOST_LISTED = 10


def summary_parts(check: Check, groups: Mapping[str, list[Nuisance]]) -> tuple[str, Rows, Rows]:
    """The title, the findings, and a table with a row for each group of nuisance parameters."""
    return f"Check of the model in {check.parameter}", _headline(check), _table(check, groups) if groups else []


def verdict(p_value: float | None, freedom: int, at_most: bool = False) -> str:
    """The predictive p-value, and how to read it."""
    if p_value is None:
        return "none: the model leaves nothing to test"
    if p_value < SUSPECT_P_VALUE:
        return f"{'at most ' * at_most}{p_value:.2g} (the model does NOT describe the data)"
    untested = "no real test: there are no more bins than free parameters, so only a large deficit could show"
    return f"{p_value:.2g} ({'no clear misfit' if freedom > 0 else untested})"


def _headline(check: Check) -> Rows:
    result = f"peak {check.peak:.4g}; {' '.join(limit(check.level, check.upper_limit))} (prior: {check.signal_prior})"
    lines = [
        ("Predictive p-value", verdict(check.p_value, check.freedom, bool(check.distance > check.replicated.max()))),
        ("Result", result),
        ("Method", f"{check.method}; {check.effective_draws:.0f} effective draws"),
    ]
    if check.nuisances:
        errors = f"{check.impact_errors[0]:.1g} on the peak"
        errors += f" and {check.impact_errors[1]:.1g} on the limit" * (check.upper_limit is not None)
        lines.append(("Impacts", f"for one posterior sd down / up, with errors of about {errors}"))
    findings = [asdict(each) for each in check.findings]
    return [*finding_rows(findings, serious=True), *lines, *finding_rows(findings, serious=False)]


def _table(check: Check, groups: Mapping[str, list[Nuisance]]) -> Rows:
    on_peak, on_limit = check.impacts("peak"), {} if check.upper_limit is None else check.impacts("limit")
    rows = [["Nuisance", "68% interval", "Pull", "On the peak", "On the limit"]]
    for name in list(on_limit or on_peak)[:MOST_LISTED]:
        each, several = max(groups[name], key=lambda each: abs(each.pull or 0)), len(groups[name]) > 1
        pull = "free" if each.pull is None else "up to " * several + f"{each.pull:+.2f} ± {each.width:.2f}"
        interval = "" if several else " to ".join(rounded(edge, 4) for edge in each.interval) + each.unit
        rows.append([name, interval, pull, *(_pair(impacts.get(name), several) for impacts in (on_peak, on_limit))])
    return rows + [[f"and {len(groups) - MOST_LISTED} more", "", "", "", ""]] * (len(groups) > MOST_LISTED)


def _pair(impact: tuple[float, float] | None, summed: bool) -> str:
    if impact is None:
        return ""
    return f"±{rounded(impact[1], 2)}" if summed else " / ".join("+" * int(x >= 0) + rounded(x, 2) for x in impact)
