"""The report's text, tables and figures, put into its template."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from pathlib import Path

import jinja2

from mixinfer.reporting import record, summary
from mixinfer.reporting.contents import ReportContents
from mixinfer.reporting.figures import plates
from mixinfer.reporting.listing import Listing
from mixinfer.reporting.priors import slider
from mixinfer.results import summary as curve_summary
from mixinfer.support import display


def render(
    report: ReportContents,
    tables: Mapping[str, Listing],
    title: str | None,
    images: Mapping[str, bytes],
    inputs: Mapping[Path, str],
) -> str:
    """The whole page, with these PNG `images`. Users' names are escaped, and files appear without their folders."""
    result = report.result
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mixinfer.reporting", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.jinja").render(
        report=report,
        tables=tables,
        result=result,
        title=title or (curve_summary.title(result) if report.curve else "A scan over signal models"),
        described=summary.described(result),
        level=display.percent(result["level"]),
        sentence=report.lead or f"{summary.sentence(result)} {summary.fit_sentence(result)}".rstrip(),
        blind=None if report.lead else summary.blindness(result),
        serious=summary.serious_findings(result),
        misfit=summary.misfit(result),
        verdict=summary.verdict(result),
        doubts=summary.doubts(result),
        notes=summary.notes(result) if report.curve else [],
        flux_sentence=summary.flux_sentence(result),
        frequentist=summary.frequentist_sentence(result),
        figures=[
            (name, plate, base64.b64encode(images[name]).decode())
            for name, plate in plates(report).items()
            if name in images
        ],
        slider=slider(report.curve, result["level"], report.prior) if report.curve and not result["blind"] else None,
        versions=record.versions(),
        inputs=[(path.name, digest) for path, digest in inputs.items()],
    )
