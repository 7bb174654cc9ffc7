"""mixinfer study."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from mixinfer.analysis.assembly import Assembly
from mixinfer.analysis.expectation import Expectation
from mixinfer.analysis.models import kinds_of
from mixinfer.analysis.record import input_files
from mixinfer.analysis.settings import AnalysisSettings, parse_settings
from mixinfer.cli.model_files import ModelFile, model_file_options
from mixinfer.cli.options import NEW_FILE, PRIOR_HELP, Output, nuisance_options, output_options, say
from mixinfer.cli.reports import Destination, report_options
from mixinfer.cli.scores import EventFiles, ModelChoice, override, score_options
from mixinfer.models.base import Model
from mixinfer.models.counting import CountingModel
from mixinfer.reporting.contents import Section
from mixinfer.reporting.report import Report
from mixinfer.reporting.summary import LABELS
from mixinfer.studies.comparison import Comparison
from mixinfer.studies.experiments import compare_models
from mixinfer.studies.study import Study
from mixinfer.studies.summary import report
from mixinfer.support.saving import refuse_overwrite, whole_file

NAMES = LABELS | {"count": "One count", "workspace": "Workspace"}


@click.command(epilog=PRIOR_HELP)
@click.argument("analysis_file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--s", type=float, help="The true signal, in events.  [default: 0]")
@click.option("--mu", type=float, help="The true signal, as a multiple of the predicted one.")
@click.option("--f", type=float, help="The true signal, as a fraction of --n-events.")
@click.option("--n-events", type=int, help="Events in each experiment, for --f or a free background.")
@click.option("--size", type=int, default=1000, show_default=True, help="The number of experiments.")
@nuisance_options
@click.option("--fixed", is_flag=True, help="Hold nuisance parameters at nominal values when drawing.")
@score_options
@click.option(
    "--workspace", type=click.Path(path_type=Path), help="A workspace, archive or datacard, in place of score files."
)
@model_file_options
@click.option("--tolerance", type=float, default=0.05, show_default=True, help="The error allowed in log L.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--jobs", "n_jobs", type=int, help="Worker processes; -1 for one per core.  [default: 1]")
@click.option(
    "--checkpoint",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder to resume from if interrupted.",
)
@click.option("--table", type=NEW_FILE, help="Write each experiment's results to this CSV file.")
@report_options
@output_options
def command(
    analysis_file: Path | None,
    files: EventFiles,
    choice: ModelChoice,
    workspace: Path | None,
    source: ModelFile,
    b: Any,
    efficiency: Any,
    fixed: bool,
    table: Path | None,
    destination: Destination,
    output: Output,
    **options: Any,
) -> None:
    """Expected results, from pseudo-experiments.

    The model comes from an ANALYSIS_FILE, whose observed events stay unread, or from the options. Without files,
    it is one count. --model all compares the three models on the same experiments.
    --plot draws the expected curve, or the limits of several models; --save writes the Asimov curve.

    Example: mixinfer study --signal s.csv --background b.csv --b 9960+-300 --s 40
    """
    of_events = analysis_file or files.signal or files.background or files.simulation
    settings, inputs = None, source.inputs(workspace) if workspace else []
    if of_events and not workspace and source == ModelFile():
        override(document := files.document(analysis_file, blind=True), asdict(choice), from_file=bool(analysis_file))
        inputs = input_files(settings := parse_settings(document))
    elif analysis_file:
        raise click.UsageError(f"{analysis_file} describes the model, so join any published one there.")
    output.spare([*inputs, *filter(None, [analysis_file])], table, options["checkpoint"])
    if table:
        refuse_overwrite(table, output.overwrite)
    destination.refuse_early(output, [table, options["checkpoint"], *inputs])
    models = _described(settings) if settings else _models(files, choice, workspace, source, b, efficiency)
    if all(options[name] is None for name in ("s", "mu", "f")):
        joint = analysis_file and next(iter(models.values())).default_parameter == "mu"
        options["mu" if workspace or joint else "s"] = 0.0
    nuisances = "fixed" if fixed else "prior"
    studies = compare_models(models, source=models.get("unbinned"), nuisances=nuisances, **options)
    figures, text = report(studies, NAMES, output.level, output.prior, nuisances, options["checkpoint"])
    output.show(figures, text)
    if table:
        _write_table(studies, table, output)
    main = studies.get("bins") or next(iter(studies.values()))
    if destination.folder:
        read = input_files(settings, whole=True) if settings else inputs
        destination.write(_report(studies, main, figures, text, output).adding({"seed": options["seed"]}), output, read)
    if output.save:
        main.asimov.save(output.save, overwrite=output.overwrite)
    if output.plot:
        from mixinfer.plots.figures import save_figure

        named = Comparison({NAMES[kind]: study for kind, study in studies.items()})
        save_figure(
            main.plot if len(named) == 1 else lambda ax: named.plot_limits(ax, level=output.level, prior=output.prior),
            output.plot,
            overwrite=output.overwrite,
        )


def _described(settings: AnalysisSettings) -> dict[str, Model]:
    assembly, chosen = Assembly(settings, say), settings.model
    if settings.is_scan:
        say(f"The study is of the scan's first signal, {next(iter(settings.signals))!r}.")
    return {kind: assembly.model(kind=kind) for kind in kinds_of(chosen.kind, chosen.cut, chosen.thresholds, "bins")}


def _models(
    files: EventFiles, choice: ModelChoice, workspace: Path | None, source: ModelFile, b: Any, efficiency: Any
) -> dict[str, Model]:
    if not workspace and source != ModelFile():
        raise click.UsageError("--set, --patch and the other options for a published model need --workspace.")
    unused = asdict(files) | asdict(choice)
    if workspace:
        unused |= {"b": b, "efficiency": efficiency}
    else:
        del unused["signal_total"]
    for name, value in unused.items():
        if value is not None and value is not False and value != ():
            setting = "with --workspace" if workspace else "without --signal and --background"
            raise click.UsageError(f"--{name.replace('_', '-')} has no effect {setting}.")
    if workspace:
        return {"workspace": source.open(workspace)[0]}
    if b is None:
        raise click.UsageError("Give --signal and --background, or --workspace, or --b alone for one count.")
    return {"count": CountingModel(b, 1.0 if efficiency is None else efficiency, signal=files.signal_total)}


def _report(studies: Comparison, main: Study, figures: dict[str, Any], text: str, output: Output) -> Report:
    """Its curves are those for exactly the expected events."""
    named = Comparison(
        {NAMES[kind]: each for kind, each in sorted(studies.items(), key=lambda pair: pair[1] is not main)}
    )
    drawings: dict[str, Any] = {
        "experiments": ("The curves of the experiments.", main.plot),
        "limits": ("Their limits.", lambda ax: named.plot_limits(ax, level=output.level, prior=output.prior)),
        "coverage": ("How often a limit holds the true signal.", lambda ax: main.plot_coverage(ax, prior=output.prior)),
    }
    expected = Expectation.of(main, output.level, output.prior)
    result = main.asimov.to_dict(output.level, output.prior) | expected.figures()
    result |= {"blind": True, "upper_limit": expected.band and expected.band["median"], "study": figures}
    return Report(
        result,
        main.asimov,
        {f"{name}, expected": each.asimov for name, each in named.items()},
        output.prior,
        sections=(Section("Pseudo-experiments", text, drawings),),
        lead=f"What {len(main)} simulated experiments give if {main.parameter} = {main.truth:g}. No data were used.",
        more=lambda folder: _write_table(studies, folder / "tables" / "experiments.csv", output),
    )


def _write_table(studies: Comparison, path: Path, output: Output) -> None:
    import pandas as pd

    tables = {
        kind: pd.DataFrame(
            {
                "peak": study.peak(),
                "log_ratio_peak_to_zero": study.log_ratio_peak_to_zero(),
                "upper_limit": study.upper_limit(output.level, output.prior),
                "error": study.errors,
            }
        )
        for kind, study in studies.items()
    }
    with whole_file(path, overwrite=output.overwrite) as scratch:
        pd.concat(tables, names=["model", "experiment"]).to_csv(scratch)
