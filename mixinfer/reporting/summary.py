"""An analysis's figures as sentences and tables, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from mixinfer.inference.misfit import MISFIT
from mixinfer.reporting.listing import Measured
from mixinfer.results import check_summary
from mixinfer.results import summary as curve_summary
from mixinfer.results.findings import finding_rows
from mixinfer.results.record import MEANINGS
from mixinfer.support import display
from mixinfer.support.validation import listed

LABELS = {"cut": "One cut", "bins": "Bins", "unbinned": "Unbinned"}


def described(result: Mapping[str, Any]) -> str:
    """The parameter, with its meaning."""
    name = result["parameter"]
    return f"{name} ({MEANINGS[name]})" if name in MEANINGS else name


def flux_label(result: Mapping[str, Any]) -> str:
    return f"the {result.get('flux_name') or 'flux'}" + f" ({result.get('flux_unit')})" * bool(result.get("flux_unit"))


def _in_units(result: Mapping[str, Any]) -> str:
    return f" {result['flux_unit']}" if result.get("flux_unit") else ""


def _as_flux(result: Mapping[str, Any], shown: object) -> str:
    return f", which for the {result['flux_name'] or 'flux'} is {shown}{_in_units(result)}"


def stage(result: Mapping[str, Any], when: str) -> str:
    """What the yields "before" or "after" are."""
    if when == "before":
        return "before the fit, with the errors of the priors and any signal as predicted"
    return (
        "after a fit to the control regions, with no signal" if result["blind"] else "after the fit (posterior means)"
    )


def sentence(result: Mapping[str, Any]) -> str:
    """The result in one sentence, with its level and its prior."""
    name, (kind, limit) = result["parameter"], curve_summary.limit(result["level"], result["upper_limit"])
    claim = f"there is no {kind}" if result["upper_limit"] is None else f"the {kind} on {name} is {limit}"
    claim += f" (prior: {result['signal_prior']})"
    if result["upper_limit"] is not None and result.get("flux_scale"):
        claim += _as_flux(result, f"{result['upper_limit'] * result['flux_scale']:.3g}")
    if result["blind"]:
        return f"In the median experiment with no signal, {claim}."
    if result["peak"] == 0:
        return f"The marginal likelihood is highest with no signal, and {claim}."
    ratio = curve_summary.ratio_to_zero(result).replace("infinite", "infinitely many")
    return (
        f"The marginal likelihood peaks at {name} = {result['peak']:.4g}, at {ratio} times its value for no "
        f"signal, and {claim}."
    )


def fit_sentence(result: Mapping[str, Any]) -> str:
    """The best fit, unless it lies within its error of 0, where that error means little."""
    fit = result.get("best_fit")
    if not fit or fit["value"] <= fit["error"]:
        return ""
    claim = f"{result['parameter']} = {Measured(fit['value'], fit['error'])}"
    if scale := result.get("flux_scale"):
        claim += _as_flux(result, Measured(fit["value"] * scale, fit["error"] * scale))
    return f"The best fit of all parameters together has {claim}."


def blindness(result: Mapping[str, Any]) -> str | None:
    if not result["blind"]:
        return None
    used = f"only the data of {listed(result['controls'], 8)}" if result.get("controls") else "no observed events"
    source = f"medians over {result['experiments']} pseudo-experiments" if result["experiments"] else "those to expect"
    return (
        f"Blind: {used} were used. The limits are {source} with no signal, and the curves are those for exactly the "
        "expected background."
    )


def verdict(result: Mapping[str, Any]) -> str | None:
    """The predictive p-value and how to read it, if there was a check."""
    return check_summary.verdict(result["p_value"], result["freedom"]) if "freedom" in result else None


def misfit(result: Mapping[str, Any]) -> str | None:
    """A warning, if the data are unlike anything that the model predicts."""
    if result.get("p_value") is None or result["p_value"] >= check_summary.SUSPECT_P_VALUE:
        return None
    return (
        f"{MISFIT}: the predictive p-value is below {check_summary.SUSPECT_P_VALUE:g}. Look at "
        "the fit before you quote the result; a right model gives that in one experiment of a hundred."
    )


def _findings(result: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Those of the quoted curve, and of what was computed beside it."""
    found = [*result["findings"], *result.get("check_findings", ()), *result.get("further", {}).get("findings", ())]
    for key in ("cls_limit", "cls", "significance"):
        own = (result.get(key) or {}).get("findings", ())
        found += [x | {"message": f"For the frequentist results: {x['message']}"} for x in own if x not in found]
    return list({each["message"]: each for each in found}.values())


def doubts(result: Mapping[str, Any]) -> list[str]:
    return [message for _, message in finding_rows(_findings(result), serious=False)]


def notes(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Of all models, less the findings that head the page. The best cut has a summary of its own."""
    shown = {each["message"] for each in _findings(result)}
    return [
        (LABELS.get(kind, kind), note)
        for kind, each in result.get("curves", {"Note": result}).items()
        for note in each["notes"]
        if note not in shown and not (kind == "cut" and result.get("cut") and note.startswith("Thresholds:"))
    ]


def comparison(result: Mapping[str, Any]) -> list[list[str]]:
    """A header, and a row for each model."""
    curves = {LABELS.get(kind, kind): each for kind, each in result.get("curves", {"Expected": result}).items()}
    if result["blind"]:
        from mixinfer.studies.estimates import limit_table

        return limit_table(result["level"], {name: each["expected_limit"] for name, each in curves.items()})
    header = ["Peak", "L(peak) / L(0)", f"1/{result['support_ratio']} support interval"]
    table = [["Model", *header, curve_summary.limit(result["level"], None)[0]]]
    for name, each in curves.items():
        shown = dict([*curve_summary.evidence_rows(each), curve_summary.limit(each["level"], each["upper_limit"])])
        table.append([name, *(shown.get(label, "infinite") for label in table[0][1:])])
    return table


def assumptions(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    """What the quoted model rests on, its doubts, and the notes of all."""
    rows = [(f"Prior on {result['parameter']}", result["signal_prior"]), *curve_summary.assumptions(result)]
    return [*rows, *finding_rows(result["findings"], serious=False), *notes(result)]


def serious_findings(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Those of the quoted model, and then those of any others."""
    quoted = finding_rows(_findings(result), serious=True)
    return quoted + [
        (f"{label} ({LABELS.get(kind, kind).lower()})", message)
        for kind, each in result.get("curves", {}).items()
        for label, message in finding_rows(each["findings"], serious=True)
        if (label, message) not in quoted
    ]


def flux_sentence(result: Mapping[str, Any]) -> str | None:
    """The Feldman-Cousins result of the best cut."""
    if result.get("flux_limit") is None:
        return None
    cut, level = result["cut"], f"Feldman-Cousins, {display.percent(result['level'])} confidence"
    level += "; statistical only" * cut["statistical_only"]
    unit = " times the simulated signal's" if result["flux"] is None else _in_units(result)
    name = result.get("flux_name") or "flux"
    if result["blind"]:
        return f"The average upper limit on the {name} is {result['flux_limit']:.3g}{unit} ({level})."
    low, high = cut["flux_interval"]
    claim = f"lies between {low:.3g} and {high:.3g}" if low else f"is below {high:.3g}"
    passed = f"{cut['n_observed']} observed event{' passes' if cut['n_observed'] == 1 else 's pass'}"
    return f"{passed} the cut: the {name} {claim}{unit} ({level})."


def frequentist_sentence(result: Mapping[str, Any]) -> str:
    """CLs and the significance, where they were asked for."""
    name, claims = result["parameter"], []

    def both(observed: float | None, expected: float | None, unit: str = "") -> str:
        values = (("observed", observed), ("expected", expected))
        return " and ".join(f"{value:.3g}{unit} {word}" for word, value in values if value is not None)

    if found := result.get("cls_limit"):
        limits = both(found["observed"], found["expected"][2]) or "none"
        claims.append(f"the {display.percent(found['level'])} CLs upper limit on {name} is {limits}")
    if found := result.get("cls"):
        claims.append(f"CLs at {name} = {found['value']:.4g} is {both(found['observed'], found['expected'][2])}")
    if found := result.get("significance"):
        predicted = " for the predicted signal" * (found["expected"] is not None)
        claims.append(f"the local significance is {both(found['z'], found['expected'], 'σ')}{predicted}")
    return f"Frequentist results ({result['cls_limit']['method']}): {'; '.join(claims)}." if claims else ""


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
    parts, several = [], len(result.get("curves", ())) > 1
    alone = not several and not result["blind"]
    if not alone:  # one curve's own summary starts with them
        parts += [display.paragraph(f"{label}: {text}") for label, text in serious_findings(result)]
    parts += map(display.paragraph, filter(None, [blindness(result)]))
    if any(each["total_before_selection"] for each in result.get("samples", {}).values()):
        parts.append(f"Simulation\n{display.columns(sample_table(result))}")
    if result.get("classifier"):
        parts.append(f"Classifier: {result['classifier']['description']}")
    if cut_summary:
        parts.append(f"{cut_summary}\n{display.paragraph(flux_sentence(result) or '')}".rstrip())
    if alone:
        parts.append(curve_summary.as_text(result))
    else:
        parts.append(f"{curve_summary.title(result)}\n{display.columns(comparison(result))}")
        quoted = f"The result to quote is that of the model {result['model']!r}" if "model" in result else "It rests on"
        parts.append(display.labelled(quoted, assumptions(result)))
    if result.get("flux_scale"):
        parts.append(display.paragraph(sentence(result)))
    if reading := verdict(result):
        found = result.get("check_findings", ())
        rows = [
            *finding_rows(found, serious=True),
            ("Predictive p-value", reading),
            *finding_rows(found, serious=False),
        ]
        parts.append(display.labelled(f"Check of the {'control regions' if result['blind'] else 'model'}", rows))
    return "\n\n".join(parts)
