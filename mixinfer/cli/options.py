"""Options that several commands share, and the output of a curve.

The options that name score files and a model are in :mod:`mixinfer.cli.scores`.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from mixinfer.curves.curve import Curve
from mixinfer.curves.record import MEANINGS
from mixinfer.integration.routes import METHODS
from mixinfer.priors import Free, Prior, Relative
from mixinfer.priors.text import FORMS, parse_prior
from mixinfer.saving import refuse_overwrite

Decorator = Callable[[Any], Any]
PRIOR_HELP = f"A PRIOR is written as {FORMS}."


class _Parsed(click.ParamType):
    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _signal_prior(text: str) -> Prior:
    prior = parse_prior(text)
    if isinstance(prior, float | Relative | Free):
        raise ValueError(
            f"The prior on the signal must be a distribution, such as uniform:0:100, not {text!r}."
        )
    return prior


def _level(text: str) -> float:
    level = float(text.rstrip("%")) / (100 if text.endswith("%") else 1)
    if not 0 < level < 1:
        raise ValueError(f"The level must lie between 0 and 1, as 0.9 or 90%, not {text}.")
    return level


PRIOR = _Parsed("prior", parse_prior)
LEVEL = _Parsed("level", _level)
NUMBERS = _Parsed("x,y,...", lambda text: [float(each) for each in text.replace(",", " ").split()])
NEW_FILE = click.Path(dir_okay=False, path_type=Path)


def together(*decorators: Decorator) -> Decorator:
    """Several options as one decorator, listed in the order given."""
    return lambda function: functools.reduce(lambda inner, each: each(inner), reversed(decorators), function)


prior_options = together(
    click.option("--b", type=PRIOR, help="The expected background."),
    click.option("--efficiency", type=PRIOR, help="The share of the signal that enters the sample."),
    click.option(
        "--parameter", type=click.Choice(list(MEANINGS)), help="Signal fraction, events or strength."
    ),
)
integration_options = together(
    click.option(
        "--method", type=click.Choice(METHODS), default="auto", show_default=True, help="How to integrate."
    ),
    click.option("--tolerance", type=float, help="The error allowed in log L."),
    click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True),
)


@dataclass(frozen=True)
class Output:
    """What to do with a curve. Files that may not be written are refused before any work is done."""

    level: float
    prior: Prior | None
    plot: Path | None
    save: Path | None
    as_json: bool
    overwrite: bool

    def __post_init__(self) -> None:
        for path in filter(None, (self.plot, self.save)):
            refuse_overwrite(path, self.overwrite)
        if self.plot and self.plot == self.save:
            raise ValueError(f"--plot and --save both name {self.plot}.")
        if self.plot:
            from mixinfer.plots.figures import figure_format

            figure_format(self.plot)

    def write(self, curve: Curve, beside: Mapping[str, Curve] | None = None) -> None:
        """Save `curve`, and plot it, or the labelled curves `beside` in its place."""
        if self.save:
            curve.save(self.save, overwrite=self.overwrite)
        if self.plot:
            from mixinfer.plots.curves import plot_curves
            from mixinfer.plots.figures import save_figure

            save_figure(lambda ax: plot_curves(beside or [curve], ax), self.plot, overwrite=self.overwrite)

    def show(self, figures: Mapping[str, Any], text: str) -> None:
        click.echo(json.dumps(figures, indent=1, allow_nan=False) if self.as_json else text)

    def emit(self, curve: Curve, beside: Mapping[str, Curve] | None = None) -> None:
        """Print the curve's summary, and write the files that were asked for."""
        self.show(curve.to_dict(self.level, self.prior), curve.summary(self.level, self.prior))
        self.write(curve, beside)


def output_options(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of :class:`Output`, and passes them on as `output`."""

    @functools.wraps(function)
    def with_output(**options: Any) -> None:
        output = Output(**{each.name: options.pop(each.name) for each in fields(Output)})
        function(output=output, **options)

    return together(
        click.option(
            "--level", type=LEVEL, default=0.9, show_default=True, help="Of the credible upper limit."
        ),
        click.option(
            "--prior",
            type=_Parsed("prior", _signal_prior),
            help="On the signal, for the limit.  [default: flat]",
        ),
        click.option("--plot", type=NEW_FILE, help="Draw the curve to this PNG, PDF or SVG file."),
        click.option("--save", type=NEW_FILE, help="Save the curve to this JSON file."),
        click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON."),
        click.option("--overwrite", is_flag=True, help="Replace files that exist."),
    )(with_output)
