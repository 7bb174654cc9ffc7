"""A curve's headline figures, and their display as text and HTML."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from mixinfer.priors import PriorLike
from mixinfer.results.findings import amid_findings
from mixinfer.results.posterior import ImproperPosterior, signal_prior
from mixinfer.results.record import MEANINGS
from mixinfer.support import display
from mixinfer.support.saving import finite_or_none

SUPPORT_RATIO = 8  # customary for likelihood intervals, and about 2σ
MOST_LISTED = 8


def figures(curve: Any, level: float, prior: PriorLike) -> dict[str, Any]:
    notes, upper, evidence = list(curve.notes), None, None
    try:
        upper = None if curve.method == "profile" else curve.upper_limit(level, prior)
    except ImproperPosterior as refusal:
        notes.append(str(refusal))
    if curve.table.covers(0.0):
        evidence = finite_or_none(curve.log_ratio_peak_to_zero)
        if evidence is None:
            notes.append(f"L(0) = 0: these data are impossible at {curve.parameter} = 0.")
    return {
        "parameter": curve.parameter,
        "peak": curve.peak,
        "log_ratio_peak_to_zero": evidence,
        "support_ratio": SUPPORT_RATIO,
        "support_interval": finite_or_none(curve.support_interval(SUPPORT_RATIO)),
        "level": level,
        "signal_prior": str(signal_prior(prior, curve.table.bounds)),
        "upper_limit": upper,
        "totals": dict(curve.record.totals),
        "integrated_out": dict(curve.nuisances),
        "fixed": dict(curve.record.fixed),
        "method": curve.method,
        "error": curve.error,
        "notes": notes,
        "valid": curve.valid,
        "findings": [asdict(each) for each in curve.findings],
    }


def _listed(entries: Mapping[str, Any], link: str) -> str:
    shown = [f"{name}{link}{value}" for name, value in entries.items()]
    more = [f"and {len(shown) - MOST_LISTED} more"] if len(shown) > MOST_LISTED else []
    return "; ".join(shown[:MOST_LISTED] + more) or "nothing"


def title(result: Mapping[str, Any]) -> str:
    name = result["parameter"]
    kind = "Profile" if result["method"] == "profile" else "Marginal"
    return f"{kind} likelihood of {name}" + (f" ({MEANINGS[name]})" if name in MEANINGS else "")


def ratio_to_zero(result: Mapping[str, Any]) -> str:
    """L(peak) / L(0), however large."""
    if (evidence := result["log_ratio_peak_to_zero"]) is None:
        return "infinite"
    return f"{math.exp(evidence):.4g}" if evidence < 700 else f"10^{evidence / math.log(10):.0f}"  # exp overflows


def evidence_rows(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The peak, its evidence and the support interval. Here and below, values are rounded for display."""
    low, high = ("unbounded" if edge is None else f"{edge:.4g}" for edge in result["support_interval"])
    lines = [("Peak", f"{result['peak']:.4g}")]
    if (evidence := result["log_ratio_peak_to_zero"]) is not None:
        lines.append(("L(peak) / L(0)", f"{ratio_to_zero(result)} (log {evidence:.2f})"))
    return [*lines, (f"1/{result['support_ratio']} support interval", f"{low} to {high}")]


def limit(level: float, value: float | None) -> tuple[str, str]:
    return f"{display.percent(level)} credible upper limit", "none" if value is None else f"{value:.4g}"


def assumptions(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    totals = {name: f"{n:.8g}" if n == round(n) else f"{n:.5g}" for name, n in result["totals"].items()}
    removed = "Maximized over" if result["method"] == "profile" else "Integrated out"
    return [("Totals", _listed(totals, " "))] * bool(totals) + [
        (removed, _listed(result["integrated_out"], ": ")),
        ("Fixed", _listed(result["fixed"], " = ")),
        ("Method", f"{result['method']}; error in log L {result['error']:.1g}"),
    ]


def result_rows(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    label, value = limit(result["level"], result["upper_limit"])
    limits = [(label, f"{value} (prior on {result['parameter']}: {result['signal_prior']})")]
    return evidence_rows(result) + limits * (result["method"] != "profile")


def rows(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    return amid_findings(result_rows(result) + assumptions(result), result["findings"], result["notes"])


def as_text(result: Mapping[str, Any]) -> str:
    return display.labelled(title(result), rows(result))


def as_html(result: Mapping[str, Any]) -> str:
    return display.html_table(rows(result), title(result))
