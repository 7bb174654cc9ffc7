"""mixinfer analyze."""

from __future__ import annotations

import tomllib
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from mixinfer.analysis.run import run_settings
from mixinfer.analysis.settings import parse_settings
from mixinfer.cli.cls import ClsRequest, cls_options, joined
from mixinfer.cli.described import Described
from mixinfer.cli.options import (
    NEW_FOLDER,
    PRIOR_HELP,
    Output,
    integration_options,
    output_options,
    prior_options,
    say,
)
from mixinfer.cli.scores import EventFiles, ModelChoice, override, score_options
from mixinfer.reporting.report import Report
from mixinfer.reporting.summary import misfit
from mixinfer.results.scan import Scan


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
    frequentist: ClsRequest,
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
    document = files.document(analysis_file, observed, blind=blind)
    typed = options | asdict(choice) | asdict(frequentist) | {"level": output.level}
    override(document, typed, from_file=bool(analysis_file))
    described = Described(settings := parse_settings(document), analysis_file)
    described.before_work(output)
    analysis = run_settings(settings, say)
    if isinstance(analysis, Scan):
        from mixinfer.cli.scan import emit
        from mixinfer.reporting.scans import scan_report

        figures = emit(analysis, output := described.for_scan(output)) | {"seed": settings.seed}
        make: Callable[[], Report] = partial(scan_report, analysis, figures, output.prior)
    else:
        figures, text = analysis.to_dict(), analysis.summary()
        if settings.result.cls:
            figures, text = joined(figures, text, analysis.search.frequentist(settings.level, settings.result.toys))
        output.show(figures, text)
        if warning := misfit(figures):
            say(f"Warning: {warning}")
        curves = analysis.labelled_curves
        output.write(analysis.curve, curves if len(curves) > 1 or analysis.blind else None)
        make = analysis.report
    if settings.result.folder:
        described.write(make().adding(figures), output)
