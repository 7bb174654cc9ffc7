"""mixinfer analyze."""

from __future__ import annotations

import tomllib
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

import click

from mixinfer.analysis import record
from mixinfer.analysis.run import run_settings
from mixinfer.analysis.settings import parse_settings, read_document, stated
from mixinfer.cli.cls import Frequentist, cls_options
from mixinfer.cli.options import (
    NEW_FOLDER,
    PRIOR_HELP,
    Output,
    as_typed,
    integration_options,
    output_options,
    prior_options,
    say,
)
from mixinfer.cli.reports import Destination
from mixinfer.cli.scores import SIMULATED, EventFiles, ModelChoice, score_options
from mixinfer.reporting.record import checksums
from mixinfer.reporting.summary import misfit


def _names(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [name.strip() for each in given for name in each.split(",") if name.strip()]


def _key_values(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    try:
        return tomllib.loads("\n".join(given))
    except tomllib.TOMLDecodeError:
        raise click.BadParameter("""write KEY=VALUE, as in max_depth=4 or 'scaling="rank"'.""") from None


@click.command(epilog=PRIOR_HELP)
@click.argument("analysis_file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--observed", metavar="FILE", multiple=True, help="Observed events; without them, it is blind.")
@score_options
@click.option("--features", metavar="A,B*", multiple=True, callback=_names, help="Train on these columns.")
@click.option("--observable", metavar="A,B", multiple=True, callback=_names, help="Features that do not leak.")
@click.option("--id", metavar="RUN,EVENT", multiple=True, callback=_names, help="Rows with one id share a fold.")
@click.option("--classifier", metavar="NAME", help="PenalizedLogit (default), BayesianMLP or scikit-learn's.")
@click.option("--setting", metavar="KEY=VALUE", multiple=True, callback=_key_values, help="Of the classifier.")
@click.option("--folds", type=int, help="Cross-fit in this many folds.  [default: 3]")
@click.option("--holdout", type=float, help="Train once instead, and hold out this share.")
@prior_options
@click.option("--flux", type=float, help="The flux that the signal's weights stand for.")
@click.option("--flux-name", metavar="TEXT", help="What that is, such as 'cross-section'.")
@click.option("--flux-unit", metavar="TEXT", help="Its unit, such as 'fb'.")
@click.option("--statistical-only", is_flag=True, help="Take yields as exact in the flux limit and the MRF.")
@click.option("--blind", is_flag=True, help="Give the expected results, and leave observed events unread.")
@click.option("--experiments", type=int, help="Pseudo-experiments, when blind.  [default: 400]")
@cls_options
@integration_options
@click.option("--output", "folder", type=NEW_FOLDER, help="Write the report and all results to this folder.")
@click.option("--title", help="Of the report.")
@output_options
def command(
    analysis_file: Path | None,
    observed: tuple[str, ...],
    files: EventFiles,
    choice: ModelChoice,
    blind: bool,
    frequentist: Frequentist,
    output: Output,
    **options: Any,
) -> None:
    """The marginal likelihood of the signal, from files of scores or of features.

    Describe the analysis by options, or in an ANALYSIS_FILE (see mixinfer init), which options override.

    \b
    mixinfer analyze --signal s.csv --background b.csv --observed data.csv --b 9960+-300 --plot curve.png
    mixinfer analyze --signal s.root --background b.root --features 'reco_*' --weight w --b 5%
    mixinfer analyze analysis.toml --output results
    """
    document = _from_file(analysis_file, files) if analysis_file else _from_options(files)
    if observed:
        described = files.table("observed", observed)
        document["observed"] = document.get("observed", {}) | described
    if blind:
        document.pop("observed", None)
    _override(document, choice, output, options)
    settings = parse_settings(document)
    destination = Destination(Path(folder) if (folder := settings.result.folder) else None, settings.result.title)
    inputs = record.input_files(settings)
    output.spare([*inputs, *filter(None, [analysis_file])])
    digests = cache(partial(checksums, inputs))
    if folder:
        destination.refuse_early(output, inputs)
        digests()  # of the files as they are read
    if analysis_file:
        record.warn_of_changes(analysis_file, digests)

    analysis = run_settings(settings, say)
    quoted = analysis.models[analysis.kind], analysis.observed, analysis.seed
    figures, text = frequentist.beside(analysis.to_dict(), analysis.summary(), *quoted)
    output.show(figures, text)
    if warning := misfit(figures):
        say(f"Warning: {warning}")
    output.write(analysis.curve, analysis.labelled_curves if len(analysis.curves) > 1 or analysis.blind else None)
    if folder:
        destination.write(
            record.with_settings(analysis.report().adding(figures), settings, Path(folder)), output, digests()
        )


def _from_file(path: Path, files: EventFiles) -> dict[str, Any]:
    for name, value in asdict(files).items():
        if value not in (None, False, ()):
            raise click.UsageError(f"{path} describes the events, so set --{name.replace('_', '-')} there.")
    return read_document(path)


def _from_options(files: EventFiles) -> dict[str, Any]:
    if not files.signal and not files.background:
        raise click.UsageError("Give --signal and --background, or an analysis file.")
    return stated(
        {name: files.table(name) for name in SIMULATED} | {"score": files.score, "selection": files.selection}
    )


def _override(document: dict[str, Any], choice: ModelChoice, output: Output, options: dict[str, Any]) -> None:
    """Enter the options that were typed, each under its key in an analysis file."""
    context = click.get_current_context()
    values = options | asdict(choice) | {"level": output.level, "folder": str(options["folder"])}
    values |= {name: as_typed(name) for name in ("b", "efficiency", "prior")}
    places = {
        "": ("seed", "features", "id"),
        "priors": ("b", "efficiency", "prior"),
        "classifier": ("classifier", "setting", "folds", "holdout", "observable"),
        "model": ("model", "cut", "thresholds", "exact_templates", "parameter", "method", "tolerance"),
        "result": ("level", "flux", "flux_name", "flux_unit", "statistical_only", "experiments", "title", "folder"),
    }
    keys = {"prior": "signal", "classifier": "name", "setting": "settings", "model": "kind"}
    # What the file says would contradict these options.
    displaced = {"folds": "holdout", "holdout": "folds", "classifier": "settings", "features": "score"}
    for place, names in places.items():
        typed = [name for name in names if context.get_parameter_source(name).name != "DEFAULT"]  # type: ignore[union-attr]
        if typed:
            table = document.setdefault(place, {}) if place else document
            if context.params["analysis_file"]:
                for name in typed:
                    table.pop(displaced.get(name, ""), None)
            if "setting" in typed:
                values["setting"] = table.get("settings", {}) | values["setting"]
            table.update({keys.get(name, name): values[name] for name in typed})
