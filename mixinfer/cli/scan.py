"""mixinfer scan."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from mixinfer.cli.model_files import MODEL_FILE, ModelFile, model_file_options
from mixinfer.cli.options import (
    NEW_FILE,
    NEW_FOLDER,
    NUMBERS,
    PRIOR_HELP,
    Output,
    integration_options,
    output_options_for,
    prior_options,
)
from mixinfer.cli.reports import Destination, report_options
from mixinfer.cli.scan_inputs import from_model_files, from_scores, read_cross_sections, refuse_typed
from mixinfer.cli.scores import EventFiles, ModelChoice, score_options
from mixinfer.files.folders import refuse_folder
from mixinfer.files.spreadsheets import write_csv
from mixinfer.priors import Prior
from mixinfer.priors.text import parse_prior
from mixinfer.reporting.scans import scan_report
from mixinfer.results import scan_summary
from mixinfer.results.loading import load
from mixinfer.results.scan import Scan
from mixinfer.results.storage import is_scan
from mixinfer.studies.scanning import scan
from mixinfer.support.saving import refuse_overwrite, whole_file


def _proper_prior(context: click.Context, option: click.Parameter, text: str | None) -> Prior | float | None:
    try:
        prior = None if text is None else parse_prior(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if not (prior is None or isinstance(prior, float | int) or (isinstance(prior, Prior) and prior.proper)):
        raise click.BadParameter("A Bayes factor needs a proper prior, such as uniform:0:2, or one value.")
    return prior


@click.command(epilog=PRIOR_HELP)
@click.argument("paths", metavar="[FILES]...", nargs=-1, type=MODEL_FILE)
@model_file_options
@click.option("--masses", type=NUMBERS, help="The values of $MASS at which to read one datacard.")
@click.option("--observed", metavar="FILE", multiple=True, help="Observed scores, for --signal files.")
@score_options
@prior_options
@click.option("--blind", is_flag=True, help="Give only the expected limits.")
@click.option("--cls", is_flag=True, help="Also give CLs and its limits, and draw those.")
@click.option("--toys", type=int, metavar="N", help="Take CLs from N toys for each hypothesis; implies --cls.")
@click.option("--expected/--no-expected", default=True, help="Whether to compute the expected credible limits.")
@click.option("--bayes-prior", metavar="PRIOR", callback=_proper_prior, help="For the averaged Bayes factor.")
@click.option("--cross-sections", type=MODEL_FILE, help="A table: each point's values, then its size at mu = 1.")
@click.option("--unit", default="", help="Of the cross-sections, such as fb.")
@click.option("--label", "labels", multiple=True, help="The name of an axis; repeat for each.")
@integration_options
@click.option("--jobs", "n_jobs", type=int, help="Worker processes; -1 for one per core.  [default: 1]")
@click.option("--dask", metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
@click.option("--checkpoint", type=NEW_FOLDER, help="A folder to resume from if interrupted.")
@click.option("--table", type=NEW_FILE, help="Write every point's results to this CSV file.")
@click.option("--hepdata", type=NEW_FOLDER, help="Write a HEPData submission to this new folder.")
@report_options
@output_options_for("scan", 0.95)
def command(
    paths: tuple[Path, ...],
    source: ModelFile,
    masses: list[float] | None,
    observed: tuple[str, ...],
    files: EventFiles,
    choice: ModelChoice,
    b: Any,
    efficiency: Any,
    blind: bool,
    bayes_prior: Prior | float | None,
    cross_sections: Path | None,
    dask: str | None,
    table: Path | None,
    hepdata: Path | None,
    destination: Destination,
    output: Output,
    **options: Any,
) -> None:
    """Limits at every signal point of a search.

    FILES is a patch set, a datacard with --masses, one card or workspace for each point, or a saved scan. Or give one
    --signal file of scores for each point. The numbers in which the files' names differ are the points.

    \b
    mixinfer scan likelihoods.tar.gz --cls --plot contour.pdf --jobs -1 --checkpoint points
    mixinfer scan card.txt --masses 110,120,130 --table limits.csv
    mixinfer scan --signal 'mass_*.csv' --background b.csv --observed data.csv --b 5% --save scan.json
    """
    inputs = [*(each for path in paths for each in source.inputs(path)), *filter(None, [cross_sections])]
    of_scores = [*vars(files), *vars(choice), "b", "efficiency", "observed"]
    if len(paths) == 1 and paths[0].is_file() and is_scan(paths[0]):
        refuse_typed([*of_scores, *vars(source), "masses", "blind", "dask", *set(options) - {"unit"}], "a saved scan")
        models = data = None
    elif paths:
        refuse_typed(of_scores, "a workspace or a datacard")
        models, data = from_model_files(paths, source, masses, blind)
    else:
        refuse_typed([*vars(source), "masses"], "files of scores")
        models, data, read = from_scores(files, choice, () if blind else observed, b=b, efficiency=efficiency)
        inputs += read
    _refuse_clashes(output, table, hepdata, options["checkpoint"], inputs)
    destination.refuse_early(output, [table, hepdata, options["checkpoint"], *inputs])
    sizes = (
        None
        if cross_sections is None
        else read_cross_sections(cross_sections, options["labels"] or getattr(models, "labels", ()))
    )
    if models is None:
        result = load(paths[0])
        result = result if sizes is None else result.with_cross_sections(sizes, options["unit"])
    else:
        with ExitStack() as stack:
            if dask:
                _connect(dask, stack)
            result = scan(models, data, cross_sections=sizes, **options)
    figures = emit(result, output, bayes_prior, table, hepdata)
    if destination.folder:
        destination.write(scan_report(result, figures, output.prior), output, inputs)


def _connect(address: str, stack: ExitStack) -> None:
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise click.UsageError("--dask needs the package distributed: pip install distributed.") from None
    stack.enter_context(Client(address))
    stack.enter_context(joblib.parallel_config(backend="dask"))


def _refuse_clashes(
    output: Output, table: Path | None, hepdata: Path | None, points: Path | None, inputs: list[Path]
) -> None:
    output.spare(inputs)
    targets = [path.resolve() for path in (output.plot, output.save, table, hepdata, points) if path]
    if len(set(targets)) < len(targets):
        raise click.UsageError("Two outputs have the same name.")
    if table and refuse_overwrite(table, output.overwrite).resolve() in {path.resolve() for path in inputs}:
        raise ValueError(f"{table} is an input, so it cannot also be an output. Choose another name.")
    if hepdata:
        refuse_folder(hepdata, overwrite=False)


def emit(result: Scan, output: Output, bayes_prior: Any, table: Path | None, hepdata: Path | None) -> dict[str, Any]:
    """The scan is saved first, so that a later step's refusal loses no work."""
    if output.save:
        result.save(output.save, overwrite=output.overwrite)
    figures = result.to_dict(output.level, output.prior)
    if bayes_prior is not None:
        figures["bayes_factor"] = scan_summary.evidence(result, bayes_prior)
    output.show(figures, scan_summary.as_text(figures))
    if table:
        with whole_file(table, overwrite=output.overwrite) as scratch:
            write_csv(scratch, list(figures["points"][0]), (list(row.values()) for row in figures["points"]))
    if output.plot:
        from mixinfer.plots.figures import save_figure

        save_figure(
            lambda ax: result.plot(ax, level=output.level, prior=output.prior), output.plot, overwrite=output.overwrite
        )
    if hepdata and result.valid:
        from mixinfer.files.hepdata import write_hepdata

        write_hepdata(result, hepdata, level=output.level, prior=output.prior)
    elif hepdata:
        click.echo("The scan is not valid, so it does not go to HEPData.", err=True)
    return figures
