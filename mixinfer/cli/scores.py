"""The options that name event files and a model, for every command that starts from scores.

A command decorated with :func:`score_options` receives ``files`` (:class:`EventFiles`) and ``choice``
(:class:`ModelChoice`), and gets its model from ``choice.build(*files.samples())``.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import click

from mixinfer.analysis.models import build_model, kinds_of
from mixinfer.analysis.settings import Simulated, stated
from mixinfer.analysis.sources import Reader, as_scores
from mixinfer.cli.options import NUMBERS, grouped, say, together
from mixinfer.models.base import Model
from mixinfer.reporting.summary import LABELS
from mixinfer.samples import Sample

SIMULATED = ("signal", "background")


@dataclass(frozen=True)
class EventFiles:
    """What the options say about the files. An option for one sample overrides that for all, but for selections."""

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

    def table(self, name: str, files: tuple[str, ...] | None = None) -> dict[str, Any]:
        """The section of an analysis file that would say the same of one sample."""

        def own(option: str) -> Any:
            return getattr(self, f"{name}_{option}", None)

        files = files or getattr(self, name)
        if not files:
            raise click.UsageError(f"Give the simulated {name}, as in --{name} {name}.csv.")
        weight = own("weight") or (self.weight if name in SIMULATED else None)
        table = {
            "files": list(files),
            "tree": own("tree") or self.tree,
            "selection": own("selection"),
            "decimal": self.decimal,
            "weight": weight or (False if self.unweighted else None),
            "total": own("total"),
        }
        return stated(table)

    def samples(self) -> tuple[Sample, Sample]:
        """The simulated signal and background."""
        reader = Reader(None, self.score, self.selection, None, say)
        signal, background = (as_scores(reader.events(name, Simulated(**self.table(name))), name) for name in SIMULATED)
        return signal, background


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
        return kinds_of(self.model, self.cut, self.thresholds, "bins")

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


_FILE_OPTIONS = together(
    click.option("--signal", metavar="FILE", multiple=True, help="Simulated signal; repeats and patterns too."),
    click.option("--background", metavar="FILE", multiple=True, help="Simulated background."),
    click.option("--score", metavar="COLUMN", help="The scores.  [default: the only column, or 'score']"),
    click.option("--weight", metavar="COLUMN", help="In expected events.  [default: a column 'weight']"),
    *_for_each_sample("weight", "The weights of the {} alone.", metavar="COLUMN"),
    click.option("--unweighted", is_flag=True, help="Ignore columns that look like weights."),
    *_for_each_sample("total", "Rescale the {} to this many events, before --selection.", type=float, metavar="N"),
    click.option("--tree", metavar="NAME", help="The ROOT tree or HDF5 group, where there are several."),
    *_for_each_sample("tree", "The tree of the {} alone.", metavar="NAME"),
    click.option("--selection", metavar="CONDITION", help="Keep these events, as in 'energy > 10'."),
    *_for_each_sample("selection", "Which events are the {}, before its total.", metavar="CONDITION"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is unclear."),
)
_MODEL_OPTIONS = together(
    click.option(
        "--model",
        type=click.Choice([*LABELS, "all"]),
        help="How to use the scores.  [default: bins; from features, all]",
    ),
    click.option("--cut", type=float, metavar="SCORE", help="The one cut.  [default: the best]"),
    click.option("--thresholds", type=NUMBERS, help="The inner edges of the bins.  [default: chosen]"),
    click.option("--exact-templates", is_flag=True, help="Ignore the finite size of the simulation."),
)
file_options = grouped(EventFiles, "files", _FILE_OPTIONS)
score_options = together(file_options, grouped(ModelChoice, "choice", _MODEL_OPTIONS))
