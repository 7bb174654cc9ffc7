"""Options that several commands share, and the output of a curve.

The options that name score files and a model are in :mod:`mixinfer.cli.scores`.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from mixinfer.analysis.priors import efficiency_from, signal_prior_from
from mixinfer.inference.routes import METHODS
from mixinfer.priors import Prior
from mixinfer.priors.text import FORMS, parse_prior
from mixinfer.results.curve import Curve
from mixinfer.results.record import MEANINGS
from mixinfer.results.storage import require_json_name
from mixinfer.support.saving import PathLike, refuse_overwrite

Decorator = Callable[[Any], Any]
PRIOR_HELP = f"A PRIOR is written as {FORMS}."


class _Parsed(click.ParamType):
    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if ctx and param and isinstance(value, str):
            ctx.meta[f"typed {param.name}"] = value
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def say(message: str) -> None:
    """Tell the user something that is no part of the result."""
    click.echo(message, err=True)


def is_typed(name: str) -> bool:
    """Whether the user gave this option of the running command."""
    return click.get_current_context().get_parameter_source(name) not in (None, click.core.ParameterSource.DEFAULT)


def as_typed(name: str) -> str | None:
    """The text of an option that was parsed into an object, for the record of a run."""
    return click.get_current_context().meta.get(f"typed {name}")


def _numbers(text: str) -> list[float]:
    try:
        return [float(each) for each in text.replace(",", " ").split() or [text]]
    except ValueError:
        raise ValueError(f"Give numbers with commas between them, as in 0.5,0.9, not {text!r}.") from None


def _level(text: str) -> float:
    level = float(text.rstrip("%")) / (100 if text.endswith("%") else 1)
    if not 0 < level < 1:
        raise ValueError(f"The level must lie between 0 and 1, as 0.9 or 90%, not {text}.")
    return level


LEVEL = _Parsed("level", _level)
NUMBERS = _Parsed("x,y,...", _numbers)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)


def together(*decorators: Decorator) -> Decorator:
    """Several options as one decorator, listed in the order given."""
    return lambda function: functools.reduce(lambda inner, each: each(inner), reversed(decorators), function)


def grouped(group: Any, name: str, options: Decorator) -> Decorator:
    """Adds `options`, and passes them on under `name`, as one instance of the dataclass `group`."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def with_group(**given: Any) -> None:
            values = {each.name: given.pop(each.name) for each in fields(group)}
            function(**{name: group(**values)}, **given)

        return options(with_group)

    return decorate


nuisance_options = together(
    click.option("--b", type=_Parsed("prior", parse_prior), help="The expected background."),
    click.option(
        "--efficiency", type=_Parsed("prior", efficiency_from), help="The share of the signal that enters the sample."
    ),
)

prior_options = together(
    nuisance_options,
    click.option("--parameter", type=click.Choice(list(MEANINGS)), help="Signal fraction, events or strength."),
)
integration_options = together(
    click.option("--method", type=click.Choice(METHODS), default="auto", show_default=True, help="How to integrate."),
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
        self.spare([])
        if self.save:
            require_json_name(self.save)
        if self.plot:
            from mixinfer.plots.figures import figure_format

            figure_format(self.plot)

    def spare(self, inputs: Iterable[PathLike], *others: Path | None) -> None:
        """Refuse two outputs of one name, and any in the place of an input, even with --overwrite."""
        targets = [path.resolve() for path in (self.plot, self.save, *others) if path]
        for path in (path for path in targets if targets.count(path) > 1):
            raise ValueError(f"Two outputs have the same name, {path.name}.")
        for path in (path for path in map(Path, inputs) if path.resolve() in targets):
            raise ValueError(f"{path} is an input, so it cannot also be an output. Choose another name.")

    def write(self, curve: Curve, beside: Mapping[str, Curve] | None = None) -> None:
        """Save `curve`, and plot it, or the labelled curves `beside` in its place."""
        if self.save:
            curve.save(self.save, overwrite=self.overwrite)
        if self.plot:
            from mixinfer.plots.curves import plot_curves
            from mixinfer.plots.figures import save_figure

            save_figure(lambda ax: plot_curves(beside or [curve], ax), self.plot, overwrite=self.overwrite)

    def show(self, figures: Mapping[str, Any], text: str) -> None:
        """Print the result. If it is not valid, the command goes on to write its files, and then exits with 3."""
        click.echo(json.dumps(figures, indent=1, allow_nan=False) if self.as_json else text)
        click.get_current_context().meta["valid"] = figures.get("valid", True)

    def emit(self, curve: Curve, beside: Mapping[str, Curve] | None = None) -> None:
        """Print the curve's summary, and write the files that were asked for."""
        self.show(curve.to_dict(self.level, self.prior), curve.summary(self.level, self.prior))
        self.write(curve, beside)


def output_options_for(result: str, level: float) -> Decorator:
    return grouped(
        Output,
        "output",
        together(
            click.option("--level", type=LEVEL, default=level, show_default=True, help="Of the upper limits."),
            click.option(
                "--prior",
                type=_Parsed("prior", signal_prior_from),
                help="On the signal, for the limit.  [default: flat]",
            ),
            click.option("--plot", type=NEW_FILE, help=f"Draw the {result} to this PNG, PDF or SVG file."),
            click.option("--save", type=NEW_FILE, help=f"Save the {result} to this JSON file."),
            click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON."),
            click.option("--overwrite", is_flag=True, help="Replace files that exist."),
        ),
    )


output_options = output_options_for("curve", 0.9)
