"""A scan's rows and headline figures, and their display as text and HTML."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from mixinfer.results.findings import all_valid, amid_findings
from mixinfer.results.posterior import signal_prior
from mixinfer.results.record import MEANINGS
from mixinfer.results.summary import ratio_to_zero
from mixinfer.support import display
from mixinfer.support.saving import finite_or_none

MOST_ROWS = 20
NOT_DONE = "Not done yet"
HEADINGS = {
    "log_ratio_peak_to_zero": "log L(peak)/L(0)",
    "credible_limit": "credible limit",
    "credible_limit_median": "expected",
    "cls_limit": "CLs limit",
    "cls_limit_median": "expected",
}


def records(scan: Any, level: float, prior: Any) -> list[dict[str, Any]]:
    """One dictionary for each point, in the order of the keys. Those with no result have NaN for each number."""
    columns, found = scan.columns(level, prior), dict[Any, dict[str, Any]]()
    for index, (key, point) in enumerate(scan.points.items()):
        findings = " ".join(each.message for each in point.findings)
        found[key] = {name: float(values[index]) for name, values in columns.items()}
        found[key] |= {"valid": all_valid(point.findings), "findings": findings}
    missing = {key: f"Failed: {reason}" for key, reason in scan.failures.items()}
    for key, reason in (missing | dict.fromkeys(scan.pending, NOT_DONE)).items():
        found[key] = dict.fromkeys(columns, math.nan) | {"valid": False, "findings": reason}
    return [
        dict(zip(scan.labels, key if isinstance(key, tuple) else [key], strict=True)) | found[key]
        for key in sorted(found)
    ]


def prior_name(scan: Any, prior: Any) -> str:
    bounds = next(iter(scan.values())).table.bounds
    return "one for each point" if isinstance(prior, Mapping) else str(signal_prior(prior, bounds))


def figures(scan: Any, level: float, prior: Any) -> dict[str, Any]:
    rows = records(scan, level, prior)
    tested = {"credible": ("credible_limit", 1.0), "cls": ("cls", 1 - level)} if scan.parameter == "mu" else {}
    excluded = {
        kind + end: sum(row[column + end] < edge for row in rows)
        for kind, (column, edge) in tested.items()
        for end in ("", "_median")
        if column + end in rows[0]
    }
    # A workspace may allow a negative signal, and a peak there is no excess.
    excesses = {key: each.log_ratio_peak_to_zero if each.peak > 0 else 0.0 for key, each in scan.items()}
    best = None if scan.blind else max(excesses, key=excesses.__getitem__)
    return {
        "parameter": scan.parameter,
        "labels": list(scan.labels),
        "level": level,
        "signal_prior": prior_name(scan, prior),
        "cls_method": scan.cls_method if scan.has_cls else None,
        "unit": scan.unit,
        "blind": scan.blind,
        "pending": len(scan.pending),
        "excluded": excluded,
        "best_point": best,
        "log_ratio_peak_to_zero": None if best is None else finite_or_none(excesses[best]),
        "valid": scan.valid,
        "findings": [asdict(each) for each in scan.findings],
        "points": [{name: finite_or_none(value) for name, value in row.items()} for row in rows],
    }


def evidence(scan: Any, prior: Any) -> dict[str, Any]:
    """The averaged Bayes factor's logarithm, or the reason why there is none."""
    try:
        return {"prior": str(prior), "log": finite_or_none(scan.log_bayes_factor(prior)), "refusal": None}
    except ValueError as error:
        return {"prior": str(prior), "log": None, "refusal": str(error).rstrip(".")}


def _title(result: Mapping[str, Any]) -> str:
    name, size = result["parameter"], len(result["points"])
    kind = ("unfinished " * bool(result["pending"]) + "blind " * result["blind"] + "scan").capitalize()
    points = f"{size - result['pending']} of " * bool(result["pending"]) + f"{size} point{'s' * (size > 1)}"
    return f"{kind} of {name} ({MEANINGS[name]}) at {points} in {', '.join(result['labels'])}"


def _rows(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    rows = [("Limits", f"{display.percent(result['level'])}; prior for the credible ones: {result['signal_prior']}")]
    rows += [("CLs", f"frequentist; {result['cls_method']}")] * bool(result["cls_method"])
    for kind, name in (("credible", "credible"), ("cls", "by CLs")):
        counts = [
            f"{result['excluded'][kind + end]} {word}"
            for end, word in (("", "observed"), ("_median", "expected"))
            if kind + end in result["excluded"]
        ]
        rows += [("Points excluded", f"{name}: {', '.join(counts)}")] * bool(counts)
    if result["best_point"] is not None:
        size = "infinite" if (ratio := result["log_ratio_peak_to_zero"]) is None else f"{ratio:.2f}"
        local = "That is local; the averaged Bayes factor (--bayes-prior) allows for the whole search."
        rows.append(("Largest excess", f"at {result['best_point']!r}, with log L(peak) / L(0) = {size}. {local}"))
    if average := result.get("bayes_factor"):
        log = average["log"]
        value = average["refusal"] or (
            "infinite" if log is None else f"{ratio_to_zero({'log_ratio_peak_to_zero': log})} (log {log:.2f})"
        )
        rows.append(("Averaged Bayes factor", f"{value}; prior on {result['parameter']}: {average['prior']}"))
    return amid_findings(rows, result["findings"])


def _table(result: Mapping[str, Any]) -> list[list[str]]:
    points = [each for each in result["points"] if each["findings"] != NOT_DONE]
    shown = {name: name for name in result["labels"]} | {
        name: text for name, text in HEADINGS.items() if name in points[0]
    }

    def cell(name: str, value: Any) -> str:
        return "none" if value is None else f"{value:.4g}" if name in HEADINGS else f"{value}"

    rows = [[cell(name, each[name]) for name in shown] + ["" if each["valid"] else "NOT VALID"] for each in points]
    if len(rows) > MOST_ROWS:
        rows = [*rows[: MOST_ROWS // 2], ["..."] * len(shown) + [""], *rows[-MOST_ROWS // 2 :]]
    return [[*shown.values(), ""], *rows]


def as_text(result: Mapping[str, Any]) -> str:
    return f"{display.labelled(_title(result), _rows(result))}\n\n{display.columns(_table(result))}"


def as_html(result: Mapping[str, Any]) -> str:
    return display.html_table(_rows(result), _title(result)) + display.html_table(_table(result))
