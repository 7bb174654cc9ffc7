"""The signal points that the scan command's files stand for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from mixinfer.analysis.points import OnDemand, by_point, whole_if_possible
from mixinfer.cli.model_files import ModelFile
from mixinfer.cli.options import is_typed
from mixinfer.files import column_names, read_columns
from mixinfer.files.events import find_files
from mixinfer.results.scan_keys import as_key
from mixinfer.support.validation import first_rows, listed


def refuse_typed(names: Iterable[str], kind: str) -> None:
    typed = set(filter(is_typed, names))
    for option in (option for option in click.get_current_context().command.params if option.name in typed):
        raise click.UsageError(f"{option.opts[0]} has no effect on {kind}.")


def from_model_files(
    paths: Sequence[Path], source: ModelFile, masses: Sequence[float] | None, blind: bool
) -> tuple[Mapping[Any, Any], Any]:
    """The models and their common data; or pairs of a model and its own data, and None."""
    if masses:
        if len(paths) > 1 or source.mass is not None or not source.is_card(paths[0]):
            raise click.UsageError("--masses goes with one datacard, and without --mass.")
        if not np.isfinite(masses).all():
            raise click.UsageError(f"--masses must be finite numbers, not {listed(masses)}.")
        files = dict.fromkeys(map(whole_if_possible, masses), paths[0])
    elif len(paths) > 1:
        files = by_point(paths)
    elif source.is_card(paths[0]):
        raise click.UsageError("Give the datacard's masses, as in --masses 110,120,130, or one card for each point.")
    else:
        models, observed = source.open_all(paths[0])
        return models, None if blind else observed

    def read(key: Any) -> Any:
        is_mass = source.mass is None and isinstance(key, int | float) and source.is_card(files[key])
        model, observed = (replace(source, mass=key) if is_mass else source).open(files[key])
        return model, None if blind else observed

    return OnDemand(list(files), read, ("mass",) if masses else ()), None


def one_signal_a_file(document: dict[str, Any]) -> dict[str, Any]:
    """The tables of an analysis file in which each of the signal's files is a point."""
    signal = document.pop("signal")
    signals = {
        f"signal at {key}": signal | {"files": str(path), "point": key}
        for key, path in by_point(find_files(signal["files"])).items()
    }
    return document | {"signals": signals}


def read_cross_sections(path: Path, labels: Sequence[str]) -> dict[Any, float]:
    """A column for each axis, and one of numbers for the sizes. An axis that names no column goes by its place."""
    names = column_names(path)
    spelt = {name.casefold(): name for name in names}
    axes = [spelt.get(label.casefold(), place) for label, place in zip(labels, names, strict=False)]
    columns = read_columns(path, names, allow_nan=True)
    rest = [name for name in names if name not in axes and columns[name].dtype.kind != "U"]
    if len(set(axes)) != len(labels) or len(rest) != 1:
        raise ValueError(
            f"{path} needs a column for each axis ({listed(labels)}) and one other of numbers, but has {listed(names)}."
        )
    for name in (name for name in (*axes, *rest) if columns[name].dtype.kind != "U"):
        if (bad := ~np.isfinite(columns[name])).any():
            raise ValueError(f"Column {name!r} of {path} is blank, NaN or infinite in {first_rows(bad)}.")
    keys = list(map(as_key, zip(*(columns[name].tolist() for name in axes), strict=True)))
    if len(set(keys)) < len(keys):
        raise ValueError(f"{path} lists the point {max(keys, key=keys.count)!r} more than once.")
    return dict(zip(keys, columns[rest[0]].tolist(), strict=True))
