"""Curves, or a scan, as a submission to HEPData."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mixinfer.files.folders import whole_folder
from mixinfer.priors import PriorLike
from mixinfer.results import summary
from mixinfer.results.contours import borders, spans_a_plane
from mixinfer.results.curve import Curve
from mixinfer.results.findings import amid_findings
from mixinfer.results.scan import SUFFIXES, Scan
from mixinfer.results.scan_keys import coordinates
from mixinfer.results.scan_summary import prior_name
from mixinfer.support.display import percent
from mixinfer.support.saving import PathLike

CASES = ("Observed", "Expected -2 sigma", "Expected -1 sigma", "Expected", "Expected +1 sigma", "Expected +2 sigma")
# HEPData refuses a label such as 0-10, in the form that its validator gives.
_NUMBER = r"[+-]?\d+(?:\.\d*)?(?:[eE][+-]?\d+)?"
LIKE_A_RANGE = re.compile(rf"^({_NUMBER})\s*-\s*({_NUMBER})$")
DescribedTable = tuple[str, dict[str, Any]]


def write_hepdata(
    curves: Curve | Mapping[str, Curve] | Scan,
    folder: PathLike,
    *,
    level: float | None = None,
    prior: PriorLike = None,
    comment: str | None = None,
) -> None:
    """Write a HEPData submission to a new folder, with a table for each curve, or with a scan's limits.

    A curve's table holds log(L / L_max) against the signal, and has the curve's JSON file attached. Its
    description gives the credible limit at `level` (0.9) under `prior`, and what was integrated out.

    A scan has a table for each kind of limit at `level` (0.95), one for each exclusion contour, and its own JSON file.

    Parameters
    ----------
    curves
        A curve, a dictionary of curves by label, or a scan. A result that is not valid is refused.
    folder
        The folder to create.
    level
        The level of the limits.
    prior
        The prior on the signal; flat by default.
    comment
        Text that describes the whole submission.
    """
    with whole_folder(folder) as scratch:
        if isinstance(curves, Scan):
            _fill_with_scan(scratch, curves, 0.95 if level is None else level, prior, comment)
        else:
            labelled = curves if isinstance(curves, Mapping) else {"Likelihood": curves}
            fill_submission(scratch, labelled, 0.9 if level is None else level, prior, comment)


def fill_submission(
    folder: Path,
    curves: Mapping[str, Curve],
    level: float,
    prior: PriorLike,
    comment: str | None = None,
    more: Iterable[DescribedTable] = (),
) -> None:
    """Write the submission's files into an empty folder. The tables in `more` follow those of the curves."""
    for label, curve in curves.items():
        if not isinstance(curve, Curve):
            raise TypeError(f"A submission holds curves or one scan, but {label!r} is a {type(curve).__name__}.")
        if serious := [each.message for each in curve.findings if each.serious]:
            raise ValueError(f"The curve {label!r} is not valid, so it cannot go to HEPData. {' '.join(serious)}")
    general = "The likelihood of the signal. No prior on the signal has entered the tabulated values."
    documents: list[dict[str, Any]] = [{"comment": _sentences([comment, general])}]
    for label, curve in curves.items():
        figures, attached = curve.to_dict(level, prior), f"curve{len(documents)}.json"
        # A description must stay short, so a long list of parameters is left to the attached file.
        few = max(len(figures[key]) for key in ("totals", "integrated_out", "fixed")) <= summary.MOST_LISTED
        listed = summary.assumptions(figures) if few else [("Totals and parameters", "listed in the attached file")]
        details = amid_findings(summary.result_rows(figures) + listed, figures["findings"], figures["notes"])
        parts = [label, summary.title(figures), *(f"{name}: {value}" for name, value in details)]
        _add(folder, documents, _sentences(parts), _table(curve), "Likelihood", "Limits")
        documents[-1]["additional_resources"] = [{"description": "The curve, for mixinfer.load", "location": attached}]
        curve.save(folder / attached)
    for description, table in more:
        _add(folder, documents, _sentences([description]), table, "Limits")
    _dump(folder / "submission.yaml", documents)


def _sentences(parts: Iterable[str | None]) -> str:
    return html.escape(" ".join(f"{each.rstrip('.')}." for each in parts if each), quote=False)


def _add(folder: Path, documents: list[dict[str, Any]], description: str, table: Any, *phrases: str) -> None:
    """Write the next table, and enter it in the submission's `documents`."""
    number = len(documents)
    keywords, data_file = [{"name": "phrases", "values": list(phrases)}], f"table{number}.yaml"
    documents.append(
        {"name": f"Table {number}", "description": description, "keywords": keywords, "data_file": data_file}
    )
    _dump(folder / data_file, [table])


def _table(curve: Curve) -> dict[str, Any]:
    values, heights = curve.points()
    # HEPData writes a missing value as "-", and refuses errors that are all 0.
    points: list[dict[str, Any]] = [{"value": round(float(y), 5) if np.isfinite(y) else "-"} for y in heights]
    qualifiers = [{"name": "Numerical error", "value": float(f"{curve.error:.2g}")}]
    return {
        "independent_variables": [
            {"header": {"name": curve.parameter}, "values": [{"value": x} for x in values.tolist()]}
        ],
        "dependent_variables": [{"header": {"name": "ln(L / Lmax)"}, "qualifiers": qualifiers, "values": points}],
    }


def _fill_with_scan(folder: Path, scan: Scan, level: float, prior: PriorLike, comment: str | None) -> None:
    if serious := [each.message for each in scan.findings if each.serious]:
        raise ValueError(f"The scan is not valid, so it cannot go to HEPData. {' '.join(serious)}")
    remarks = [comment, "Upper limits at each signal point.", *(each.message for each in scan.findings)]
    attached = [{"description": "Every point's likelihood curve, for mixinfer.load", "location": "scan.json"}]
    documents: list[dict[str, Any]] = [{"comment": _sentences(remarks), "additional_resources": attached}]
    for description, table in _scan_tables(scan, level, prior):
        _add(folder, documents, _sentences([description]), table, "Limits")
    scan.save(folder / "scan.json")
    _dump(folder / "submission.yaml", documents)


def variable(name: str, values: Iterable[Any], unit: str = "", **qualifiers: str) -> dict[str, Any]:
    """A column of a table. None and infinity are missing values."""

    def entry(value: Any) -> Any:
        if isinstance(value, str):
            return html.escape(LIKE_A_RANGE.sub(r"\1 to \2", value), quote=False)
        return float(f"{value:.7g}") if value is not None and np.isfinite(value) else "-"

    made: dict[str, Any] = {"header": {"name": entry(name)} | ({"units": entry(unit)} if unit else {})}
    if qualifiers:
        made["qualifiers"] = [{"name": key, "value": value} for key, value in qualifiers.items()]
    return made | {"values": [{"value": entry(each)} for each in values]}


def _scan_tables(scan: Scan, level: float, prior: PriorLike) -> Iterator[DescribedTable]:
    columns, keys = scan.columns(level, prior), sorted(scan)
    order = [list(scan).index(key) for key in keys]
    points = [variable(*each) for each in zip(scan.labels, zip(*map(coordinates, keys), strict=True), strict=True)]
    kinds = {
        "credible": f"credible upper limit (prior: {prior_name(scan, prior)})",
        "cls": f"CLs upper limit (frequentist, {scan.cls_method})",
    }
    for kind, words in list(kinds.items())[: 1 + scan.has_cls][::-1]:  # first the kind that the scan's plot shows
        title = f"{percent(level)} {words}"
        quantities = {
            f"{kind}_limit": (f"{title} on {scan.parameter}", ""),
            f"{kind}_cross_section": (f"{title} on the cross-section", scan.unit),
            kind: (f"CLs at the predicted signal (frequentist, {scan.cls_method})", ""),
        }
        for stem, (name, unit) in quantities.items():
            own = {
                text: columns[stem + end] for end, text in zip(SUFFIXES, CASES, strict=True) if stem + end in columns
            }
            if own and stem.endswith("cross_section"):
                own["Predicted"] = columns["cross_section"]
            if own:
                values = [variable(name, each[order], unit, Case=text) for text, each in own.items()]
                yield f"{name}.", {"independent_variables": points, "dependent_variables": values}
        if scan.parameter == "mu" and scan.numeric and len(scan.labels) == 2 and spans_a_plane(scan.positions()):
            for text, each in zip(CASES, scan.margins(level, prior, kind == "cls").T, strict=True):
                lines = [] if np.isnan(each).all() else borders(scan.positions(), each)
                for number, line in enumerate(lines, 1):
                    piece = f", piece {number} of {len(lines)}" * (len(lines) > 1)
                    x, y = (variable(*pair) for pair in zip(scan.labels, line.T, strict=True))
                    table = {"independent_variables": [x], "dependent_variables": [y]}
                    yield f"{text}: the exclusion contour of the {title}{piece}.", table


def _dump(path: Path, documents: list[dict[str, Any]]) -> None:
    path.write_text(yaml.safe_dump_all(documents, allow_unicode=True, sort_keys=False), encoding="utf-8")
