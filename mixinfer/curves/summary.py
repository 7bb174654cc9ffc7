"""A curve's headline figures, and their display as text and HTML."""

from __future__ import annotations

import html
import math
import textwrap
from collections.abc import Mapping
from typing import Any

from mixinfer.curves.posterior import ImproperPosterior, signal_prior
from mixinfer.curves.record import MEANINGS
from mixinfer.priors import PriorLike

SUPPORT_RATIO = 8
MOST_LISTED = 8


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def figures(curve: Any, level: float, prior: PriorLike) -> dict[str, Any]:
    notes, limit, evidence = list(curve.notes), None, None
    try:
        limit = None if curve.method == "profile" else curve.posterior(prior).upper_limit(level)
    except ImproperPosterior as refusal:
        notes.append(str(refusal))
    if curve.table.covers(0.0):
        evidence = _finite(curve.log_ratio_peak_to_zero)
        if evidence is None:
            notes.append(f"L(0) = 0: these data are impossible at {curve.parameter} = 0.")
    return {
        "parameter": curve.parameter,
        "peak": curve.peak,
        "log_ratio_peak_to_zero": evidence,
        "support_ratio": SUPPORT_RATIO,
        "support_interval": [_finite(edge) for edge in curve.support_interval(SUPPORT_RATIO)],
        "level": level,
        "signal_prior": str(signal_prior(prior, curve.table.bounds)),
        "upper_limit": limit,
        "totals": dict(curve.record.totals),
        "integrated_out": dict(curve.nuisances),
        "fixed": dict(curve.record.fixed),
        "method": curve.method,
        "error": curve.error,
        "notes": notes,
    }


def _listed(entries: Mapping[str, Any], link: str) -> str:
    shown = [f"{name}{link}{value}" for name, value in entries.items()]
    more = [f"and {len(shown) - MOST_LISTED} more"] if len(shown) > MOST_LISTED else []
    return "; ".join(shown[:MOST_LISTED] + more) or "nothing"


def title(result: Mapping[str, Any]) -> str:
    name = result["parameter"]
    kind = "Profile" if result["method"] == "profile" else "Marginal"
    return f"{kind} likelihood of {name}" + (f" ({MEANINGS[name]})" if name in MEANINGS else "")


def rows(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Labels and values, rounded for display."""
    low, high = ("unbounded" if edge is None else f"{edge:.4g}" for edge in result["support_interval"])
    lines = [("Peak", f"{result['peak']:.4g}")]
    if (evidence := result["log_ratio_peak_to_zero"]) is not None:
        ratio = f"{math.exp(evidence):.4g}" if evidence < 700 else f"10^{evidence / math.log(10):.0f}"
        lines.append(("L(peak) / L(0)", f"{ratio} (log {evidence:.2f})"))
    lines.append((f"1/{result['support_ratio']} support interval", f"{low} to {high}"))
    if result["method"] != "profile":
        limit = "none" if result["upper_limit"] is None else f"{result['upper_limit']:.4g}"
        prior = f"prior on {result['parameter']}: {result['signal_prior']}"
        lines.append((f"{100 * result['level']:g}% credible upper limit", f"{limit} ({prior})"))
    if result["totals"]:
        lines.append(
            (
                "Totals",
                _listed(
                    {name: f"{n:.8g}" if n == round(n) else f"{n:.5g}" for name, n in result["totals"].items()},
                    " ",
                ),
            )
        )
    removed = "Maximized over" if result["method"] == "profile" else "Integrated out"
    lines.append((removed, _listed(result["integrated_out"], ": ")))
    lines.append(("Fixed", _listed(result["fixed"], " = ")))
    lines.append(("Method", f"{result['method']}; error in log L {result['error']:.1g}"))
    return lines + [("Note", note) for note in result["notes"]]


def as_text(result: Mapping[str, Any]) -> str:
    lines = rows(result)
    indent = max(len(label) for label, _ in lines) + 4
    body = (
        textwrap.fill(value, 100, initial_indent=f"  {label}".ljust(indent), subsequent_indent=" " * indent)
        for label, value in lines
    )
    return "\n".join([title(result), *body])


def as_html(result: Mapping[str, Any]) -> str:
    left = 'style="text-align:left;vertical-align:top"'
    body = "".join(
        f"<tr><th {left}>{html.escape(label)}</th><td {left}>{html.escape(value)}</td></tr>"
        for label, value in rows(result)
    )
    return f"<table><caption {left}><b>{html.escape(title(result))}</b></caption>{body}</table>"
