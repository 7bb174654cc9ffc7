"""mixinfer combine."""

import operator
from functools import reduce
from pathlib import Path

import click

from mixinfer.cli.options import NEW_FOLDER, Output, output_options, say
from mixinfer.cli.plot import load_curves, saved_curve_options
from mixinfer.cli.reports import Destination, report_options
from mixinfer.files.folders import refuse_folder, whole_folder
from mixinfer.reporting.record import is_output_folder
from mixinfer.reporting.report import Report


@click.command()
@saved_curve_options
@click.option("--hepdata", type=NEW_FOLDER, help="Write a HEPData submission to this new folder.")
@report_options
@output_options
def command(
    paths: tuple[Path, ...],
    labels: tuple[str, ...],
    parameter: str | None,
    hepdata: Path | None,
    destination: Destination,
    output: Output,
) -> None:
    """Multiply the saved curves of independent experiments, all in s or all in mu.

    The experiments must share no events and no uncertainty. With one curve, this gives its summary, under
    any --prior and --level.

    Example: mixinfer combine 2025.json 2026.json --parameter mu --plot both.png
    """
    files = [path / "curve.json" if path.is_dir() else path for path in paths]
    output.spare(files, hepdata)
    destination.refuse_early(output, [*paths, hepdata])
    if hepdata:
        refuse_folder(hepdata, overwrite=False)
    curves = load_curves(paths, labels, parameter)
    seen: dict[bytes, str] = {}
    for label, curve in curves.items():
        if (first := seen.setdefault(curve.table.values.tobytes(), label)) != label:
            raise ValueError(f"{first} and {label} are the same curve, whose events would count twice.")
    around = [folder for path in paths for folder in (path.resolve(), *path.resolve().parents[:2])]
    folders = [folder for folder in around if is_output_folder(folder)]
    if len(set(folders)) < len(folders):
        raise ValueError("The curves in one output folder come from the same events; combine only one of them.")
    product = reduce(operator.mul, curves.values())
    shown = {"Combined": product} | curves if len(curves) > 1 else curves
    output.emit(product, shown)
    if destination.folder:
        figures = {label: each.to_dict(output.level, output.prior) for label, each in shown.items()}
        result = product.to_dict(output.level, output.prior) | {"blind": False, "curves": figures}
        destination.write(Report(result, product, shown, output.prior), output, files)
    if hepdata and not product.valid:
        say("The result is not valid, so no HEPData submission was written.")
    elif hepdata:
        from mixinfer.files.hepdata import fill_submission

        with whole_folder(hepdata) as scratch:
            fill_submission(scratch, shown, output.level, output.prior)
