"""mixinfer workspace."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mixinfer.cli.cls import ClsRequest, cls_options
from mixinfer.cli.model_files import MODEL_FILE, ModelFile, model_file_options
from mixinfer.cli.options import NEW_FILE, PRIOR_HELP, Output, integration_options, output_options
from mixinfer.cli.reports import Destination, report_options
from mixinfer.models.checking import check
from mixinfer.results.curve import Curve


@click.command(epilog=PRIOR_HELP)
@click.argument("file", type=MODEL_FILE)
@model_file_options
@click.option("--expected", type=float, metavar="MU", help="Use the counts expected for this mu as the data.")
@click.option("--profile", is_flag=True, help="Also give the profile likelihood, and draw it in --plot.")
@click.option("--check", "checked", is_flag=True, help="Also test the model, and rank its nuisances.")
@click.option("--check-plot", type=NEW_FILE, help="Draw the checks to this file; implies --check.")
@cls_options
@integration_options
@report_options
@output_options
def command(
    file: Path,
    source: ModelFile,
    expected: float | None,
    profile: bool,
    checked: bool,
    check_plot: Path | None,
    frequentist: ClsRequest,
    destination: Destination,
    output: Output,
    **options: Any,
) -> None:
    """The curve of the workspace, HEPData archive or datacard in FILE, with its constraint terms as priors.

    Example: mixinfer workspace likelihoods.tar.gz --region RegionA --patch mass_300 --check
    """
    inputs, output = source.inputs(file), frequentist.at_one_level(output)
    output.spare(inputs, check_plot)
    destination.refuse_early(output, [check_plot, *inputs])
    if check_plot:
        replace(output, plot=check_plot)  # refuses a file that exists, or is of an unknown kind
    model, observed = source.open(file)
    if expected is not None:
        observed = model.asimov(expected)
        model.notes += (f"The data are not the observed ones, but those expected for mu = {expected:g}.",)
    curve = model.marginal_likelihood(observed, **options)
    figures, texts = curve.to_dict(output.level, output.prior), [curve.summary(output.level, output.prior)]
    beside: dict[str, Curve] | None = None
    if profile:
        beside = {"Marginal": curve, "Profile": model.profile_likelihood(observed)}
        figures["profile"] = beside["Profile"].to_dict()
        texts.append(beside["Profile"].summary())
    output.write(curve, beside)
    if checked or check_plot:
        result = check(model, observed, seed=options["seed"], curve=curve, level=output.level, prior=output.prior)
        figures["check"] = result.to_dict()
        texts.append(result.summary())
        if check_plot:
            from matplotlib.figure import Figure

            from mixinfer.plots.diagnostics import plot_check
            from mixinfer.plots.figures import save_figure

            save_figure(plot_check(result, Figure(layout="constrained")), check_plot, overwrite=output.overwrite)
    figures["valid"] = all(
        each["valid"] for each in (figures, *(figures.get(key, figures) for key in ("profile", "check")))
    )
    shown, text = frequentist.beside(figures, "\n\n".join(texts), model, observed, options["seed"])
    output.show(shown, text)
    destination.write_for(model, observed, curve, shown, output, options["seed"], inputs)
