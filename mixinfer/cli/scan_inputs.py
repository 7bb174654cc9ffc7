"""The signal points that the scan command's files stand for."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from mixinfer.analysis.models import build_model, kinds_of
from mixinfer.analysis.settings import Observed, Simulated
from mixinfer.analysis.sources import Reader, as_scores
from mixinfer.cli.model_files import ModelFile
from mixinfer.cli.options import say
from mixinfer.cli.scores import EventFiles, ModelChoice
from mixinfer.files import column_names, read_columns
from mixinfer.files.events import find_files
from mixinfer.results.scan_keys import as_key
from mixinfer.support.validation import listed

NUMBER = re.compile(r"(\d+(?:[.p]\d+)?(?:e[-+]?\d+)?)")  # file names often have 125p5 for 125.5


@dataclass(frozen=True)
class _OnDemand(Mapping[Any, Any]):
    """Each key's entry is read only when it is asked for."""

    sources: Mapping[Any, Any]
    read: Callable[[Any, Any], Any]
    labels: tuple[str, ...] = ()

    def __getitem__(self, key: Any) -> Any:
        return self.read(key, self.sources[key])

    def __iter__(self) -> Iterator[Any]:
        return iter(self.sources)

    def __len__(self) -> int:
        return len(self.sources)


def refuse_typed(names: Iterable[str], kind: str) -> None:
    context, names = click.get_current_context(), set(names)
    for option in context.command.params:
        if option.name in names and context.get_parameter_source(option.name) is not click.core.ParameterSource.DEFAULT:
            raise click.UsageError(f"{option.opts[0]} has no effect on {kind}.")


def _plain(number: float) -> float:
    return int(number) if number.is_integer() else number


def by_point(paths: Sequence[Path]) -> dict[Any, Path]:
    """The files by the numbers in which their names differ; or by their names, if those differ in more."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise click.UsageError("Name each file once.")
    parts = [NUMBER.split(str(path)) for path in paths]
    if len({tuple(each[::2]) for each in parts}) == 1:
        numbers = [[_plain(float(text.replace("p", "."))) for text in each[1::2]] for each in parts]
        varying = [values for values in zip(*numbers, strict=True) if len(set(values)) > 1]
        if len(set(keys := list(map(as_key, zip(*varying, strict=True))))) == len(paths):
            return dict(zip(keys, paths, strict=True))
    stems = [path.stem for path in paths]
    return dict(zip(stems if len(set(stems)) == len(stems) else map(str, paths), paths, strict=True))


def from_model_files(
    paths: Sequence[Path], source: ModelFile, masses: Sequence[float] | None, blind: bool
) -> tuple[Mapping[Any, Any], Any]:
    """The models and their common data; or pairs of a model and its own data, and None."""

    def read(key: Any, path: Path) -> Any:
        is_mass = source.mass is None and isinstance(key, int | float) and source.is_card(path)
        model, observed = (replace(source, mass=key) if is_mass else source).open(path)
        return model, None if blind else observed

    if masses:
        if len(paths) > 1 or source.mass is not None or not source.is_card(paths[0]):
            raise click.UsageError("--masses goes with one datacard, and without --mass.")
        return _OnDemand(dict.fromkeys(map(_plain, masses), paths[0]), read, ("mass",)), None
    if len(paths) > 1:
        return _OnDemand(by_point(paths), read), None
    if source.is_card(paths[0]):
        raise click.UsageError("Give the datacard's masses, as in --masses 110,120,130, or one card for each point.")
    models, observed = source.open_all(paths[0])
    return models, None if blind else observed


def from_scores(
    files: EventFiles, choice: ModelChoice, observed: tuple[str, ...], **priors: Any
) -> tuple[Mapping[Any, Any], Any, list[Path]]:
    """A model for each signal file, the observed scores if there are any, and all the files that are read."""
    if not files.signal and not files.background:
        raise click.UsageError("Give a patch set, datacards, or --signal files with their --background.")
    shape = {name: value for name, value in vars(choice).items() if name != "model"}
    kind, *more = kinds_of(choice.model, choice.cut, choice.thresholds, "bins")
    if more:
        raise click.UsageError("Choose one model with --model: cut, bins or unbinned.")
    reader = Reader(None, files.score, files.selection, None, say)
    signals, others = (Simulated(**files.table(name)) for name in ("signal", "background"))
    background, read = as_scores(reader.events("background", others), "background"), [*signals.paths, *others.paths]
    data = None
    if observed:
        described = Observed(**files.table("observed", observed))
        data, read = reader.observed(described), [*read, *described.paths]

    def build(_: Any, path: Path) -> Any:
        own = Simulated(**files.table("signal", (str(path),)))
        signal = as_scores(reader.events("signal", own), "signal")
        return build_model(kind, signal, background, **shape, **priors)

    return (
        _OnDemand(by_point(find_files(signals.paths)), build),
        data,
        [file for each in read for file in find_files(each)],
    )


def read_cross_sections(path: Path, labels: Sequence[str]) -> dict[Any, float]:
    """A column for each axis and one of cross-sections. Where the `labels` do not name the former, it is the last."""
    names = list(column_names(path))
    axes = list(labels) if labels and set(labels) <= set(names) else names[:-1]
    if not axes or len(rest := [name for name in names if name not in axes]) != 1:
        raise ValueError(f"{path} needs a column for each axis and one of cross-sections, but has {listed(names)}.")
    columns = read_columns(path, names)
    keys = list(map(as_key, zip(*(columns[name].tolist() for name in axes), strict=True)))
    if len(set(keys)) < len(keys):
        raise ValueError(f"{path} lists the point {max(keys, key=keys.count)!r} more than once.")
    return dict(zip(keys, columns[rest[0]].tolist(), strict=True))
