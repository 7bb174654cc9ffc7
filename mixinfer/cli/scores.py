"""The options that name event files and a model, for every command that starts from scores.

A command decorated with :func:`score_options` receives ``files`` (:class:`EventFiles`) and ``choice``
(:class:`ModelChoice`), and gets its model from ``choice.build(*files.samples())``.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import click

from mixinfer.analysis.models import LABELS, build_model, kinds_of
from mixinfer.analysis.sources import Source, read_observed, read_sample
from mixinfer.checks import Array
from mixinfer.cli.options import NUMBERS, together
from mixinfer.models.base import Model
from mixinfer.samples import Sample

SIMULATED = ("signal", "background")


@dataclass(frozen=True)
class EventFiles:
    """What the options say about the files. An option for one sample overrides that for all."""

    signal: tuple[str, ...]
    background: tuple[str, ...]
    score: str | None
    weight: str | None
    signal_weight: str | None
    background_weight: str | None
    unweighted: bool
    signal_total: float | None
    background_total: float | None
    tree: str | None
    signal_tree: str | None
    background_tree: str | None
    selection: str | None
    signal_selection: str | None
    background_selection: str | None
    decimal: str | None

    def source(self, name: str, files: tuple[str, ...] | None = None) -> Source:
        def own(option: str) -> Any:
            return getattr(self, f"{name}_{option}", None)

        files = files or getattr(self, name)
        if not files:
            raise click.UsageError(f"Give the simulated {name}, as in --{name} {name}.csv.")
        weight = own("weight") or (self.weight if name in SIMULATED else None)
        conditions = list(filter(None, (self.selection, own("selection"))))
        return Source(
            name,
            files,
            own("tree") or self.tree,
            " and ".join(f"({each})" for each in conditions) or None,
            self.decimal,
            weight or (False if self.unweighted else None),
            own("total"),
        )

    def samples(self) -> tuple[Sample, Sample]:
        """The simulated signal and background."""
        samples = []
        for source in [self.source(name) for name in SIMULATED]:
            sample, weight = read_sample(source, self.score)
            if weight and source.weight is None:
                click.echo(f"The {source.name} is weighted by its column {weight!r}.", err=True)
            samples.append(sample)
        return samples[0], samples[1]

    def observed(self, files: tuple[str, ...]) -> Array:
        return read_observed(self.source("observed", files), self.score)


@dataclass(frozen=True)
class ModelChoice:
    """What the options say about the model."""

    model: str | None
    cut: float | None
    thresholds: list[float] | None
    exact_templates: bool

    @property
    def kinds(self) -> tuple[str, ...]:
        """The keys of `LABELS` that were asked for."""
        implied = "bins" if self.cut is None else "cut" if self.thresholds is None else "all"
        kinds = kinds_of(self.model or implied)
        for option, kind in (("cut", "cut"), ("thresholds", "bins")):
            if getattr(self, option) is not None and kind not in kinds:
                raise click.UsageError(f"--{option} has no effect with --model {self.model}.")
        return kinds

    def build(self, signal: Sample, background: Sample, kind: str | None = None, **priors: Any) -> Model:
        """The model of one `kind`, by default the only one asked for. `priors` are b and efficiency."""
        if kind is None and len(self.kinds) > 1:
            raise click.UsageError(f"Choose one model with --model: {', '.join(LABELS)}.")
        return build_model(
            kind or self.kinds[0],
            signal,
            background,
            cut=self.cut,
            thresholds=self.thresholds,
            exact_templates=self.exact_templates,
            **priors,
        )


def _for_each_sample(option: str, text: str, **settings: Any) -> list[Any]:
    return [click.option(f"--{name}-{option}", help=text.format(name), **settings) for name in SIMULATED]


_OPTIONS = together(
    click.option(
        "--signal", metavar="FILE", multiple=True, help="Simulated signal; repeats and patterns too."
    ),
    click.option("--background", metavar="FILE", multiple=True, help="Simulated background."),
    click.option("--score", metavar="COLUMN", help="The scores.  [default: the only column, or 'score']"),
    click.option("--weight", metavar="COLUMN", help="The simulation's weights, in expected events."),
    *_for_each_sample("weight", "The weights of the {} alone.", metavar="COLUMN"),
    click.option("--unweighted", is_flag=True, help="Ignore columns that look like weights."),
    *_for_each_sample("total", "Rescale the {} to this many events.", type=float, metavar="N"),
    click.option("--tree", metavar="NAME", help="The ROOT tree or HDF5 group, where there are several."),
    *_for_each_sample("tree", "The tree of the {} alone.", metavar="NAME"),
    click.option("--selection", metavar="CONDITION", help="Keep these events, as in 'energy > 10'."),
    *_for_each_sample("selection", "A further condition on the {}.", metavar="CONDITION"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is unclear."),
    click.option(
        "--model", type=click.Choice([*LABELS, "all"]), help="How to use the scores.  [default: bins]"
    ),
    click.option("--cut", type=float, metavar="SCORE", help="The one cut.  [default: the best]"),
    click.option("--thresholds", type=NUMBERS, help="The inner edges of the bins.  [default: chosen]"),
    click.option("--exact-templates", is_flag=True, help="Ignore the finite size of the simulation."),
)


def score_options(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of :class:`EventFiles` and :class:`ModelChoice`, passed on as `files` and `choice`."""

    @functools.wraps(function)
    def with_groups(**options: Any) -> None:
        files, choice = (
            group(**{each.name: options.pop(each.name) for each in fields(group)})
            for group in (EventFiles, ModelChoice)
        )
        function(files=files, choice=choice, **options)

    return _OPTIONS(with_groups)
