"""The options that name event files and a model. They are another way to write an analysis file."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import click

from mixinfer.analysis.documents import read_document, stated
from mixinfer.cli.options import NUMBERS, as_typed, grouped, is_typed, together
from mixinfer.files.events import FORMATS
from mixinfer.reporting.summary import LABELS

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
    format: str | None
    simulation: tuple[str, ...]
    label_column: str | None

    def table(self, name: str, files: tuple[str, ...] | None = None) -> dict[str, Any]:
        """The section of an analysis file that would say the same of one sample."""

        def own(option: str) -> Any:
            return getattr(self, f"{name}_{option}", None)

        if bool(self.simulation) != bool(self.label_column) or (self.simulation and (self.signal or self.background)):
            raise click.UsageError(
                "--simulation and --label-column go together, in place of --signal and --background."
            )
        files, selection = files or getattr(self, name) or self.simulation, own("selection")
        if self.label_column and name in SIMULATED:
            labelled = (
                f"`{self.label_column}`" if name == "signal" else f"not `{self.label_column}`"
            )  # refuses all but 1 and 0
            selection = f"{labelled} and ({selection})" if selection else labelled
        if not files:
            raise click.UsageError(f"Give the simulated {name}, as in --{name} {name}.csv.")
        weight = own("weight") or (self.weight if name in SIMULATED else None)
        table = {
            "files": list(files),
            "tree": own("tree") or self.tree,
            "selection": selection,
            "decimal": self.decimal,
            "format": self.format,
            "weight": weight or (False if self.unweighted else None),
            "total": own("total"),
        }
        return stated(table)

    def document(self, path: Path | None, observed: tuple[str, ...] = (), *, blind: bool = False) -> dict[str, Any]:
        """The tables of the analysis file at `path`, or else of one that says what these options do."""
        document = self._simulation(path)
        if observed:
            document["observed"] = document.get("observed", {}) | self.table("observed", observed)
        if blind:
            document.pop("observed", None)
        return document

    def _simulation(self, path: Path | None) -> dict[str, Any]:
        if path:
            for name in (name for name, value in asdict(self).items() if value not in (None, False, ())):
                raise click.UsageError(f"{path} describes the events, so set --{name.replace('_', '-')} there.")
            return read_document(path)
        if not (self.signal or self.background or self.simulation):
            raise click.UsageError("Give --signal and --background, or an analysis file.")
        return stated(
            {name: self.table(name) for name in SIMULATED} | {"score": self.score, "selection": self.selection}
        )


@dataclass(frozen=True)
class ModelChoice:
    """What the options say about the model."""

    model: str | None
    cut: float | None
    thresholds: list[float] | None
    exact_templates: bool


def override(document: dict[str, Any], values: dict[str, Any], *, from_file: bool) -> None:
    """Enter those of the options `values` that were typed, each under its key in an analysis file."""
    values = values | {name: as_typed(name) for name in ("b", "efficiency", "prior")}
    values |= {name: str(values[name]) for name in values.keys() & {"folder"}}
    places = {
        "": ("seed", "features", "id"),
        "priors": ("b", "efficiency", "prior"),
        "classifier": ("classifier", "setting", "folds", "holdout", "observable"),
        "model": ("model", "cut", "thresholds", "exact_templates", "parameter", "method", "tolerance"),
        "result": (
            *("level", "flux", "flux_name", "flux_unit", "statistical_only", "experiments", "title", "folder"),
            *("cls", "toys", "labels", "unit"),
        ),
    }
    keys = {"prior": "signal", "classifier": "name", "setting": "settings", "model": "kind"}
    keys |= {"labels": "axes", "unit": "flux_unit"}
    # What the file says would contradict these options.
    displaced = {"folds": "holdout", "holdout": "folds", "classifier": "settings", "features": "score"}
    for place, names in places.items():
        if typed := [name for name in names if name in values and is_typed(name)]:
            table = document.setdefault(place, {}) if place else document
            if from_file:
                for name in typed:
                    table.pop(displaced.get(name, ""), None)
            if "setting" in typed:
                values["setting"] = table.get("settings", {}) | values["setting"]
            table.update({keys.get(name, name): values[name] for name in typed})
    if values.get("toys") is not None:
        document["result"]["cls"] = True


def _for_each_sample(option: str, text: str, **settings: Any) -> list[Any]:
    return [click.option(f"--{name}-{option}", help=text.format(name), **settings) for name in SIMULATED]


_FILE_OPTIONS = together(
    click.option("--signal", metavar="FILE", multiple=True, help="Simulated signal; repeats and patterns too."),
    click.option("--background", metavar="FILE", multiple=True, help="Simulated background."),
    click.option("--simulation", metavar="FILE", multiple=True, help="Both, in the same files."),
    click.option("--label-column", metavar="COLUMN", help="Which of those are signal (1) and background (0)."),
    click.option("--score", metavar="COLUMN", help="The scores.  [default: the only column, or 'score']"),
    click.option("--weight", metavar="FORMULA", help="In expected events.  [default: a column 'weight']"),
    *_for_each_sample("weight", "The weights of the {} alone.", metavar="COLUMN"),
    click.option("--unweighted", is_flag=True, help="Ignore columns that look like weights."),
    *_for_each_sample("total", "Rescale the {} to this many events, before --selection.", type=float, metavar="N"),
    click.option("--tree", metavar="NAME", help="The ROOT tree or HDF5 group, where there are several."),
    *_for_each_sample("tree", "The tree of the {} alone.", metavar="NAME"),
    click.option("--selection", metavar="CONDITION", help="Keep these events, as in 'energy > 10'."),
    *_for_each_sample("selection", "Which events are the {}, before its total.", metavar="CONDITION"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is unclear."),
    click.option("--format", type=click.Choice([name.lower() for name in FORMATS]), help="For files with odd endings."),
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
