"""The options that open a published model, for every command that takes one."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from mixinfer.cli.options import grouped, together
from mixinfer.files.archives import json_paths
from mixinfer.files.datacard import is_datacard, read_datacard
from mixinfer.files.provenance import model_files
from mixinfer.files.workspace import PatchSet, read_patchset, read_workspace
from mixinfer.models.published import PublishedModel
from mixinfer.priors.text import parse_prior

MODEL_FILE = click.Path(exists=True, path_type=Path)


@dataclass(frozen=True)
class ModelFile:
    """Which model to take from a workspace, an archive or a datacard, and which of its priors to change."""

    region: str | None = None
    patchset: str | None = None
    patch: str | None = None
    measurement: str | None = None
    poi: str | None = None
    mass: float | None = None
    keywords: tuple[tuple[str, str], ...] = ()
    priors: tuple[tuple[str, Any], ...] = ()

    def inputs(self, path: Path) -> list[Path]:
        """The files that are read."""
        return [*model_files(path), *(json_paths(Path(self.patchset)) if self.patchset else [])]

    def is_card(self, path: Path) -> bool:
        """Whether it is a datacard. Options for the other kind of file are refused."""
        card = is_datacard(path)
        others = self.of_workspace | {"patch": self.patch} if card else {"mass": self.mass, "keyword": self.keywords}
        for name in (name for name, value in others.items() if value not in (None, ())):
            raise click.UsageError(f"--{name} has no effect on a {'datacard' if card else 'workspace'}.")
        return card

    def open(self, path: Path) -> tuple[PublishedModel, Any]:
        """One model, and its observed counts."""
        model: PublishedModel
        if self.is_card(path):
            model, observed = read_datacard(path, mass=self.mass, keywords=dict(self.keywords))
        else:
            model, observed = read_workspace(path, patch=self.patch, **self.of_workspace)
        return model.with_priors(dict(self.priors)) if self.priors else model, observed

    def open_all(self, path: Path) -> tuple[PatchSet, Any]:
        """The model of every signal point, and the observed counts."""
        if self.is_card(path):
            raise ValueError(f"{path} is a datacard, which holds one signal point and no patches.")
        if self.patch:
            raise click.UsageError("--patch picks one signal point, but this command takes them all.")
        models, observed = read_patchset(path, **self.of_workspace)
        return models.with_priors(dict(self.priors)), observed

    @property
    def of_workspace(self) -> dict[str, Any]:
        return {"region": self.region, "patchset": self.patchset, "measurement": self.measurement, "poi": self.poi}


def _pairs(_: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    for text in (text for text in texts if "=" not in text):
        raise click.BadParameter(f"Write it as {option.metavar}, not {text!r}.")
    return tuple((name.strip(), value) for name, _, value in (text.partition("=") for text in texts))


def _priors(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> tuple[tuple[str, Any], ...]:
    try:
        return tuple((name, parse_prior(text)) for name, text in _pairs(context, option, texts))
    except ValueError as error:
        raise click.BadParameter(f"{error} A parameter with both signs takes a prior such as normal:0+-2.") from None


model_file_options = grouped(
    ModelFile,
    "source",
    together(
        click.option("--region", metavar="NAME", help="The folder or name of one workspace in an archive."),
        click.option("--patchset", metavar="FILE", help="A patch set, or one JSON patch, to apply."),
        click.option("--patch", metavar="NAME", help="The signal point to take from the patches."),
        click.option("--measurement", metavar="NAME", help="Whose settings apply.  [default: the first]"),
        click.option("--poi", metavar="NAME", help="A normfactor to take as the parameter of interest."),
        click.option("--mass", type=float, help="What $MASS stands for in a datacard."),
        click.option(
            "--keyword", "keywords", metavar="WORD=VALUE", multiple=True, callback=_pairs, help="The same for $WORD."
        ),
        click.option(
            "--set",
            "priors",
            metavar="NAME=PRIOR",
            multiple=True,
            callback=_priors,
            help="Give parameters another prior, or a number to fix them. NAME may hold * and ?.",
        ),
    ),
)
