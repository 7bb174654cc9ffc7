"""The record of a run: its inputs, versions and seed, and the files that it wrote."""

from __future__ import annotations

import hashlib
import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec

from mixinfer.files.folders import refuse_folder
from mixinfer.support.progress import progress_bar
from mixinfer.support.saving import PathLike, write_json

FORMAT, VERSION = "mixinfer-record", 1
RECORD = "record.json"
PACKAGES = ("mixinfer", "numpy", "scipy", "scikit-learn", "pymc", "nutpie", "pyarrow", "uproot", "h5py")


class RunRecord(msgspec.Struct):
    """`inputs` holds each file's SHA-256. All paths are relative to the output folder."""

    format: str
    version: int
    seed: int | None  # None for saved results, which were not computed in this run
    versions: dict[str, str]
    inputs: dict[str, str]
    outputs: list[str]


def checksums(paths: Sequence[Path]) -> dict[Path, str]:
    def digest(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return {path: digest(path) for path in progress_bar(paths, description="Checksums")}


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in PACKAGES}


def relative(path: PathLike, folder: PathLike) -> str:
    """`path` from `folder`, so that the two can move together. If they share only the root, in full."""
    full, start = Path(path).parent.resolve() / Path(path).name, Path(folder).resolve()
    return (Path(os.path.relpath(full, start)) if full.parts[:2] == start.parts[:2] else full).as_posix()


def write_record(scratch: Path, folder: Path, seed: int | None, inputs: Mapping[Path, str]) -> None:
    """The last file of the folder `scratch`, which is to become `folder`."""
    named = {relative(path, folder): digest for path, digest in inputs.items()}
    record = RunRecord(FORMAT, VERSION, seed, versions(), named, sorted([*_files_in(scratch), RECORD]))
    write_json(msgspec.to_builtins(record), scratch / RECORD)


def _files_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()]


def read_record(folder: Path) -> RunRecord | None:
    try:
        record = msgspec.json.decode((folder / RECORD).read_bytes(), type=RunRecord)
    except (OSError, msgspec.DecodeError):
        return None
    return record if record.format == FORMAT else None


def is_output_folder(path: Path) -> bool:
    return read_record(path) is not None


def check_folder(path: PathLike, overwrite: bool, elsewhere: Iterable[Any] = ()) -> Path:
    """The folder, if it may be written. Only what an earlier run wrote is ever replaced.

    The paths in `elsewhere` must lie outside it.
    """
    folder = refuse_folder(path, overwrite)
    for other in filter(None, elsewhere):
        if Path(other).resolve().is_relative_to(folder):
            raise ValueError(f"{other} lies in the output folder {path}, which is written as a whole.")
    if folder.exists() and any(folder.iterdir()):
        if (record := read_record(folder)) is None:
            raise FileExistsError(f"{path} is not the output of an earlier run, so it is not replaced.")
        if foreign := sorted(
            name for name in {*_files_in(folder)} - {*record.outputs} if Path(name).name != ".DS_Store"
        ):
            raise FileExistsError(
                f"{path} holds files that no run wrote, such as {foreign[0]}. Replacing it would lose "
                "them. Move them, or choose another folder."
            )
    return folder
