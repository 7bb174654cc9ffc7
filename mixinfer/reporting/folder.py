"""The output folder."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mixinfer.files.folders import whole_folder
from mixinfer.files.hepdata import fill_submission
from mixinfer.files.spreadsheets import write_csv
from mixinfer.plots.figures import laid_out, save_figure
from mixinfer.reporting import record
from mixinfer.reporting.contents import ReportContents
from mixinfer.reporting.figures import plates
from mixinfer.reporting.listing import Listing
from mixinfer.reporting.page import render
from mixinfer.reporting.submission import further_tables
from mixinfer.results.curve import Curve
from mixinfer.support.progress import progress_bar
from mixinfer.support.saving import PathLike, write_json

FORMAT, VERSION = "mixinfer-result", 1


def write_folder(
    report: ReportContents,
    document: Mapping[str, Any],
    tables: Mapping[str, Listing],
    path: PathLike,
    title: str | None,
    overwrite: bool,
    inputs: Mapping[Path, str],
) -> None:
    folder, result = record.check_folder(path, overwrite), report.result
    with whole_folder(path, overwrite=overwrite) as scratch:
        for name in ("figures", "tables"):
            (scratch / name).mkdir()
        write_json({"format": FORMAT, "version": VERSION} | dict(document), scratch / "result.json")
        if report.curve:
            write_curve(report.curve, scratch / "curve.json")
        _write_tables(report, tables, scratch / "tables")
        images = {}
        for name, plate in progress_bar(plates(report).items(), description="Drawing"):
            figure = laid_out(plate.make())
            for suffix in ("pdf", "png"):
                save_figure(figure, scratch / "figures" / f"{name}.{suffix}")
            images[name] = _compact(scratch / "figures" / f"{name}.png")
        if report.curve and result["valid"] and not result["blind"]:
            (scratch / "hepdata").mkdir()
            fill_submission(
                scratch / "hepdata", report.curves, result["level"], report.prior, title, further_tables(report)
            )
        (scratch / "report.html").write_text(render(report, tables, title, images, inputs), encoding="utf-8")
        if report.more:
            report.more(scratch)
        record.write_record(scratch, folder, result.get("seed"), inputs)
        record.check_folder(path, overwrite)  # the user may have added to it meanwhile


def _compact(path: Path) -> bytes:
    """A plot has few colours, so with a palette it takes a third of the room."""
    with Image.open(path) as image:
        few = image.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    few.save(path)
    return path.read_bytes()


def write_curve(curve: Curve, path: Path) -> None:
    """As JSON, and beside that as CSV."""
    curve.save(path)
    points = np.column_stack(curve.points()).tolist()
    write_csv(path.with_suffix(".csv"), [curve.parameter, "log_likelihood_ratio"], points)


def _write_tables(report: ReportContents, tables: Mapping[str, Listing], folder: Path) -> None:
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv")
        (folder / f"{name}.tex").write_text(table.to_latex(), encoding="utf-8")
    for name, yields in (("before", report.before), ("after", report.after)):
        if yields is not None:
            plain = yields.to_dict()
            columns = [plain[key] for key in ("channels", "bins", "observed", "expected")] + plain["band"]
            header = ["channel", "bin", "observed", "expected", "68% from", "68% to", *plain["components"]]
            write_csv(folder / f"bins_{name}.csv", header, zip(*columns, *plain["components"].values(), strict=True))
    if report.variations and report.variations.sides:
        header = ["parameter", "channel", "bin", "sample", "nominal", "down", "up"]
        write_csv(folder / "variations.csv", header, map(_shortened, report.variations.rows()))


def _shortened(row: tuple[Any, ...]) -> list[Any]:
    return [float(f"{each:.6g}") if isinstance(each, float) else each for each in row]
