"""mixinfer plot."""

from collections.abc import Sequence
from pathlib import Path

import click

from mixinfer.cli.options import NEW_FILE, say, together
from mixinfer.results.curve import Curve
from mixinfer.results.loading import load_curve
from mixinfer.results.record import MEANINGS
from mixinfer.results.storage import is_scan
from mixinfer.support.saving import refuse_overwrite

saved_curve_options = together(
    click.argument("paths", metavar="CURVES...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)),
    click.option("--label", "labels", multiple=True, help="One for each curve.  [default: the files' names]"),
    click.option("--parameter", type=click.Choice(list(MEANINGS)), help="Convert the curves to this one."),
)


def load_curves(paths: Sequence[Path], labels: Sequence[str], parameter: str | None) -> dict[str, Curve]:
    """Saved curves by label. An output folder stands for the curve that its analysis quotes."""
    if not labels:
        stems = [path.resolve().stem for path in paths]
        labels = stems if len(set(stems)) == len(stems) else list(map(str, paths))
    if len(set(labels)) != len(paths) or len(labels) != len(paths):
        raise click.UsageError("Name each curve once, and give each a --label of its own or give none.")
    curves = [load_curve(path / "curve.json" if path.is_dir() and not is_scan(path) else path) for path in paths]
    return {label: each.to(parameter or each.parameter) for label, each in zip(labels, curves, strict=True)}


@click.command()
@saved_curve_options
@click.option(
    "--output",
    "--plot",
    "-o",
    "target",
    type=NEW_FILE,
    help="A PNG, PDF or SVG file.",
    default="curves.png",
    show_default=True,
)
@click.option("--log", is_flag=True, help="Show log L.")
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
def command(
    paths: tuple[Path, ...],
    labels: tuple[str, ...],
    parameter: str | None,
    target: Path,
    log: bool,
    overwrite: bool,
) -> None:
    """Draw saved curves, or those of output folders, on one set of axes.

    Example: mixinfer plot 2025.json 2026.json --output both.pdf
    """
    from mixinfer.plots.curves import plot_curves
    from mixinfer.plots.figures import save_figure

    refuse_overwrite(target, overwrite)
    curves = load_curves(paths, labels, parameter)
    shown = curves if labels or len(curves) > 1 else list(curves.values())
    save_figure(lambda ax: plot_curves(shown, ax, log=log), target, overwrite=overwrite)
    say(f"Wrote {target}.")
