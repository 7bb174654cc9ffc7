"""Curves as a submission to HEPData."""

from __future__ import annotations

import html
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mixinfer.files.folders import whole_folder
from mixinfer.priors import PriorLike
from mixinfer.results import summary
from mixinfer.results.curve import Curve
from mixinfer.support.saving import PathLike


def write_hepdata(
    curves: Curve | Mapping[str, Curve],
    folder: PathLike,
    *,
    level: float = 0.9,
    prior: PriorLike = None,
    comment: str | None = None,
) -> None:
    """Write a HEPData submission to a new folder, with a table for each curve.

    Each table holds log(L / L_max) against the signal, and has the curve's JSON file attached. Its
    description gives the credible limit at `level` under `prior`, and what was integrated out.
    """
    with whole_folder(folder) as scratch:
        labelled = curves if isinstance(curves, Mapping) else {"Likelihood": curves}
        fill_submission(scratch, labelled, level, prior, comment)


def fill_submission(
    folder: Path, curves: Mapping[str, Curve], level: float, prior: PriorLike, comment: str | None = None
) -> None:
    """Write the submission's files into an empty folder."""
    for label, curve in curves.items():
        if serious := [each.message for each in curve.findings if each.serious]:
            raise ValueError(f"The curve {label!r} is not valid, so it cannot go to HEPData. {' '.join(serious)}")
    general = "The likelihood of the signal. No prior on the signal has entered the tabulated values."
    documents: list[dict[str, Any]] = [{"comment": html.escape(" ".join(filter(None, [comment, general])))}]
    for number, (label, curve) in enumerate(curves.items(), 1):
        figures, data_file, attached = (
            curve.to_dict(level, prior),
            f"table{number}.yaml",
            f"curve{number}.json",
        )
        details = "".join(f" {name}: {value.rstrip('.')}." for name, value in summary.rows(figures))
        documents.append(
            {
                "name": f"Table {number}",
                "description": html.escape(f"{label}. {summary.title(figures)}.{details}", quote=False),
                "keywords": [{"name": "phrases", "values": ["Likelihood", "Limits"]}],
                "data_file": data_file,
                "additional_resources": [{"description": "The curve, for mixinfer.load", "location": attached}],
            }
        )
        _dump(folder / data_file, [_table(curve)])
        curve.save(folder / attached)
    _dump(folder / "submission.yaml", documents)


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


def _dump(path: Path, documents: list[dict[str, Any]]) -> None:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)  # the faster one needs PyYAML's optional C part
    path.write_text(yaml.dump_all(documents, Dumper=dumper, allow_unicode=True, sort_keys=False), encoding="utf-8")
