"""mixinfer workspace."""

from pathlib import Path
from typing import Any

import click

from mixinfer.cli.cls import Frequentist, cls_options
from mixinfer.cli.options import NEW_FILE, Output, integration_options, output_options
from mixinfer.files.workspace import read_workspace
from mixinfer.models.checking import check
from mixinfer.results.curve import Curve

JSON_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", type=JSON_FILE)
@click.option("--patchset", type=JSON_FILE, help="A patch set, or one JSON patch, to apply.")
@click.option("--patch", metavar="NAME", help="The patch to take from the patch set.")
@click.option("--measurement", metavar="NAME", help="Whose settings apply.  [default: the first]")
@click.option("--poi", metavar="NAME", help="A normfactor to take as the parameter of interest.")
@click.option("--profile", is_flag=True, help="Also give the profile likelihood, and draw it in --plot.")
@click.option("--check", "checked", is_flag=True, help="Also test the model, and rank its nuisances.")
@click.option("--check-plot", type=NEW_FILE, help="Draw the checks to this file; implies --check.")
@cls_options
@integration_options
@output_options
def command(
    file: Path,
    patchset: Path | None,
    patch: str | None,
    measurement: str | None,
    poi: str | None,
    profile: bool,
    checked: bool,
    check_plot: Path | None,
    frequentist: Frequentist,
    output: Output,
    **options: Any,
) -> None:
    """The curve of the pyhf workspace in FILE, with its constraint terms as priors.

    Example: mixinfer workspace background.json --patchset patchset.json --patch mass_300 --check
    """
    inputs = [path for path in (file, patchset) if path]
    output.spare(inputs)
    if check_plot:
        check_output = Output(output.level, None, check_plot, None, False, output.overwrite)
        check_output.spare(inputs)
        if check_plot.resolve() in {path.resolve() for path in (output.plot, output.save) if path}:
            raise ValueError(f"--check-plot names {check_plot}, as another output does.")
    model, observed = read_workspace(file, patchset=patchset, patch=patch, measurement=measurement, poi=poi)
    curve = model.marginal_likelihood(observed, **options)
    figures, texts = curve.to_dict(output.level, output.prior), [curve.summary(output.level, output.prior)]
    beside: dict[str, Curve] | None = None
    if profile:
        beside = {"Marginal": curve, "Profile": model.profile_likelihood(observed)}
        figures["profile"] = beside["Profile"].to_dict()
        texts.append(beside["Profile"].summary())
    output.write(curve, beside)
    if checked or check_plot:
        result = check(model, observed, seed=options["seed"], curve=curve, level=output.level)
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
    output.show(*frequentist.beside(figures, "\n\n".join(texts), model, observed, options["seed"]))
