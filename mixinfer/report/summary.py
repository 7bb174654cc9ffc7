"""An analysis's figures as sentences and tables, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from mixinfer.results import summary as curve_summary
from mixinfer.results.findings import finding_rows
from mixinfer.support import display

LABELS = {"cut": "One cut", "bins": "Bins", "unbinned": "Unbinned"}
BLIND = (
    "Blind: no observed events were used. The limits are medians over {experiments} pseudo-experiments "
    "with no signal, and the curves are those for exactly the expected background."
)


def comparison(result: Mapping[str, Any]) -> list[list[str]]:
    """A header, and a row for each model."""
    curves = {LABELS[kind]: each for kind, each in result["curves"].items()}
    if result["blind"]:
        from mixinfer.studies.summary import limit_table

        return limit_table(result["level"], {name: each["expected_limit"] for name, each in curves.items()})
    header = ["Peak", "L(peak) / L(0)", f"1/{result['support_ratio']} support interval"]
    table = [["Model", *header, curve_summary.limit(result["level"], None)[0]]]
    for name, each in curves.items():
        shown = dict([*curve_summary.evidence_rows(each), curve_summary.limit(each["level"], each["upper_limit"])])
        table.append([name, *(shown.get(label, "infinite") for label in table[0][1:])])
    return table


def assumptions(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    """What the quoted model rests on, and the notes of all. The best cut has a summary of its own."""
    notes = [
        (LABELS[kind], note)
        for kind, each in result["curves"].items()
        for note in each["notes"]
        if not (kind == "cut" and result["cut"] and note.startswith("Thresholds:"))
    ]
    return [(f"Prior on {result['parameter']}", result["signal_prior"]), *curve_summary.assumptions(result), *notes]


def serious_findings(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Those of all models."""
    return [
        (f"{label} ({LABELS[kind].lower()})", message)
        for kind, each in result["curves"].items()
        for label, message in finding_rows(each["findings"], serious=True)
    ]


def flux_sentence(result: Mapping[str, Any]) -> str | None:
    """The Feldman-Cousins result of the best cut."""
    if result["flux_limit"] is None:
        return None
    cut, level = result["cut"], f"Feldman-Cousins, {display.percent(result['level'])} confidence"
    level += "; statistical only" * cut["statistical_only"]
    unit = " times the simulated signal's" if result["flux"] is None else ""
    if result["blind"]:
        return f"The average upper limit on the flux is {result['flux_limit']:.3g}{unit} ({level})."
    low, high = cut["flux_interval"]
    claim = f"lies between {low:.3g} and {high:.3g}" if low else f"is below {high:.3g}"
    passed = f"{cut['n_observed']} observed event{' passes' if cut['n_observed'] == 1 else 's pass'}"
    return f"{passed} the cut: the flux {claim}{unit} ({level})."


def sample_table(result: Mapping[str, Any]) -> list[list[str]]:
    """A header, and a row for each simulated sample."""
    samples = result["samples"]
    selected = any(each["total_before_selection"] for each in samples.values())
    totals = {"total_before_selection": "Expected before the selection", "total": "After it"}
    totals = totals if selected else {"total": "Expected events"}
    table = [["Sample", "Events", "Effective events", *totals.values()]]
    for name, each in samples.items():
        yields = ("shape only" if each["total"] is None else f"{each[key] or each['total']:.6g}" for key in totals)
        table.append([name, f"{each['events']:,}", f"{each['effective_events']:,.0f}", *yields])
    return table


def as_text(result: Mapping[str, Any], cut_summary: str | None) -> str:
    parts, alone = [], len(result["curves"]) == 1 and not result["blind"]
    if not alone:  # one curve's own summary starts with them
        parts += [display.paragraph(f"{label}: {text}") for label, text in serious_findings(result)]
    if result["blind"]:
        parts.append(display.paragraph(BLIND.format(**result)))
    if any(each["total_before_selection"] for each in result["samples"].values()):
        parts.append(f"Simulation\n{display.columns(sample_table(result))}")
    if result["classifier"]:
        parts.append(f"Classifier: {result['classifier']['description']}")
    if cut_summary:
        parts.append(f"{cut_summary}\n{display.paragraph(flux_sentence(result) or '')}".rstrip())
    if alone:
        parts.append(curve_summary.as_text(result))
    else:
        parts.append(f"{curve_summary.title(result)}\n{display.columns(comparison(result))}")
        quoted = f"The result to quote is that of the model {result['model']!r}"
        parts.append(display.labelled(quoted, assumptions(result)))
    return "\n\n".join(parts)
