"""mixinfer scan."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from mixinfer.analysis.points import OnDemand, chosen_points
from mixinfer.analysis.run import scan_arguments
from mixinfer.analysis.settings import parse_settings
from mixinfer.cli.described import Described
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
    say,
)
from mixinfer.cli.reports import Destination, report_options
from mixinfer.cli.scan_inputs import from_model_files, one_signal_a_file, read_cross_sections, refuse_typed
from mixinfer.cli.scores import EventFiles, ModelChoice, override, score_options
from mixinfer.files.folders import refuse_folder
from mixinfer.priors import Prior
from mixinfer.priors.text import parse_prior
from mixinfer.reporting.record import relative
from mixinfer.reporting.scans import draw_scan, scan_report, why_not_drawn, write_points
from mixinfer.results import scan_summary
from mixinfer.results.cls import USUAL_LEVEL
from mixinfer.results.loading import load
from mixinfer.results.scan import Scan
from mixinfer.results.scan_keys import axis_names, own_labels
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
@click.option("--where", metavar="CONDITION", help="Take only these points, as in 'm1 > 400 and m2 == 0'.")
@click.option("--points", "most", type=click.IntRange(min=1), metavar="N", help="Take only N points, spread evenly.")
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
@click.option("--checkpoint", type=NEW_FOLDER, help="A folder that keeps each finished point, to resume or to look at.")
@click.option("--table", type=NEW_FILE, help="Write every point's results to this CSV file.")
@click.option("--hepdata", type=NEW_FOLDER, help="Write a HEPData submission to this new folder.")
@report_options
@output_options_for("scan", USUAL_LEVEL)
def command(
    paths: tuple[Path, ...],
    source: ModelFile,
    masses: list[float] | None,
    observed: tuple[str, ...],
    files: EventFiles,
    choice: ModelChoice,
    b: Any,
    efficiency: Any,
    where: str | None,
    most: int | None,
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

    FILES is a patch set, a datacard with --masses, one card or workspace for each point, an analysis file, a saved
    scan, or a --checkpoint folder, finished or not. Or give one --signal file of scores for each point. The numbers
    in which the files' names differ are the points.

    A point of a published search takes seconds, so try a few with --points first.

    \b
    mixinfer scan likelihoods.tar.gz --points 30 --cls --plot first.pdf --checkpoint points
    mixinfer scan likelihoods.tar.gz --cls --plot contour.pdf --jobs -1 --checkpoint points
    mixinfer scan points --plot so_far.pdf
    mixinfer scan card.txt --masses 110,120,130 --table limits.csv
    mixinfer scan --signal 'mass_*.csv' --background b.csv --observed data.csv --b 5% --save scan.json
    """
    inputs = [*(each for path in paths for each in source.inputs(path)), *filter(None, [cross_sections])]
    of_scores = [*vars(files), *vars(choice), "b", "efficiency", "observed"]
    others, lone = [table, hepdata, options["checkpoint"]], paths[0] if len(paths) == 1 else None
    described = None
    if not paths or (lone and lone.suffix.lower() == ".toml"):
        refuse_typed([*vars(source), "masses"], "files of events")
        typed = options | vars(choice) | vars(destination) | {"level": output.level}
        described = replace(_described(lone, files, observed, blind, typed), more=[*filter(None, [cross_sections])])
        output, destination = described.for_scan(output), described.destination
        described.before_work(output, others)
        inputs += described.inputs
    output.spare(inputs, *others)
    if table:
        refuse_overwrite(table, output.overwrite)
    if hepdata:
        refuse_folder(hepdata, overwrite=False)
    destination.refuse_early(output, [*others, *inputs])

    if described:
        options |= scan_arguments(described.settings, say)
    elif lone and is_scan(lone):
        refuse_typed(
            [*of_scores, *vars(source), "masses", "blind", "dask", *set(options) - {"unit", "labels"}], "a saved scan"
        )
    else:
        refuse_typed(of_scores, "a workspace or a datacard")
        options["models"], options["observed"] = from_model_files(paths, source, masses, blind)
    if "models" in options:
        result = _computed(options, where, most, cross_sections, dask, plotted=bool(output.plot))
    else:
        result = _loaded(paths[0], where, most, cross_sections, options["unit"])
        result = replace(result, labels=axis_names(list(result), options["labels"] or result.labels))
    figures = emit(result, output, bayes_prior, table, hepdata)
    figures |= {"seed": options["seed"]} if "models" in options else {}
    if destination.folder and described:
        sizes = cross_sections and relative(cross_sections, destination.folder)
        given = {"--where": where, "--points": most, "--cross-sections": sizes}
        words = [f"{name}={value}" for name, value in given.items() if value] + ["--no-expected"] * (
            not options["expected"]
        )
        described.write(scan_report(result, figures, output.prior), output, words)
    elif destination.folder:
        destination.write(scan_report(result, figures, output.prior), output, inputs)


def _described(
    path: Path | None, files: EventFiles, observed: tuple[str, ...], blind: bool, typed: dict[str, Any]
) -> Described:
    if not (path or files.signal or files.background):
        raise click.UsageError("Give a patch set, datacards, an analysis file, or --signal files with --background.")
    document = files.document(path, observed, blind=blind)
    override(document := document if path else one_signal_a_file(document), typed, from_file=bool(path))
    if not (settings := parse_settings(document)).is_scan:
        raise click.UsageError(f"{path} is no scan, since no [signals.NAME] has a point. Give it to mixinfer analyze.")
    return Described(settings, path)


def _chosen(keys: list[Any], labels: Sequence[str], where: str | None, most: int | None) -> list[Any]:
    chosen = chosen_points(keys, labels, where, most)
    if len(chosen) < len(keys):
        say(f"Taking {len(chosen)} of the {len(keys)} points.")
    return chosen


def _computed(
    options: dict[str, Any], where: str | None, most: int | None, sizes: Path | None, dask: str | None, *, plotted: bool
) -> Scan:
    """`options` are the arguments of :func:`mixinfer.scan`."""
    models, keys = options["models"], list(options["models"])
    labels = axis_names(keys, options["labels"] or own_labels(models, keys))
    keys = _chosen(keys, labels, where, most)
    if plotted and (reason := why_not_drawn(keys, labels)):
        raise click.UsageError(f"There can be no --plot: {reason}")
    options = options | {"models": OnDemand(keys, models.__getitem__), "labels": labels}
    if sizes:
        options["cross_sections"] = read_cross_sections(sizes, labels)
    with ExitStack() as stack:
        if dask:
            _connect(dask, stack)
        try:
            return scan(**options)
        except KeyboardInterrupt:
            if folder := options["checkpoint"]:
                say(f"\nThe same command resumes. To see the finished points: mixinfer scan {folder}")
            raise


def _loaded(path: Path, where: str | None, most: int | None, sizes: Path | None, unit: str) -> Scan:
    result: Scan = load(path)
    outcomes = result.outcomes
    chosen = {key: outcomes[key] for key in _chosen(list(outcomes), result.labels, where, most)}
    if not (result := Scan.gathered(chosen, result.labels, result.cross_sections, result.unit, result.blind)).points:
        raise ValueError(f"None of those points has a result in {path}.")
    return result.with_cross_sections(read_cross_sections(sizes, result.labels), unit) if sizes else result


def _connect(address: str, stack: ExitStack) -> None:
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise click.UsageError("--dask needs the package distributed: pip install distributed.") from None
    stack.enter_context(Client(address))
    stack.enter_context(joblib.parallel_config(backend="dask"))


def emit(
    result: Scan, output: Output, bayes_prior: Any = None, table: Path | None = None, hepdata: Path | None = None
) -> dict[str, Any]:
    """The scan is saved first, so that a later step's refusal loses no work."""
    if output.save:
        result.save(output.save, overwrite=output.overwrite)
    figures = result.to_dict(output.level, output.prior)
    if bayes_prior is not None:
        figures["bayes_factor"] = scan_summary.evidence(result, bayes_prior)
    output.show(figures, scan_summary.as_text(figures))
    if table:
        with whole_file(table, overwrite=output.overwrite) as scratch:
            write_points(scratch, figures)
    if output.plot:
        from mixinfer.plots.figures import save_figure

        if reason := why_not_drawn(list(result), result.labels):
            raise ValueError(f"There can be no --plot: {reason}")
        draw = partial(draw_scan, result, level=output.level, prior=output.prior)
        save_figure(draw, output.plot, overwrite=output.overwrite)
    if hepdata and result.valid:
        from mixinfer.files.hepdata import write_hepdata

        write_hepdata(result, hepdata, level=output.level, prior=output.prior)
    elif hepdata:
        click.echo("The scan is not valid, so it does not go to HEPData.", err=True)
    return figures
