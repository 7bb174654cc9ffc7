"""A folder that holds a study's finished chunks, as plain arrays."""

from __future__ import annotations

import json
import math
from dataclasses import astuple, replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from mixinfer.results.table import Axis, Table
from mixinfer.studies.fitting import Piece
from mixinfer.studies.plan import Plan, Result
from mixinfer.support.saving import PathLike, whole_file, write_json
from mixinfer.support.validation import Array

FORMAT, VERSION = "mixinfer study", 1
_ARRAYS = ("nodes", "values", "errors")


def claim_folder(folder: Path, kind: str, ours: dict[str, object]) -> None:
    """Make the folder a checkpoint with the manifest `ours`, unless it holds anything else."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (manifest := folder / f"{kind}.json").exists():
        if any(not path.name.startswith(".") for path in folder.iterdir()):
            raise FileExistsError(f"{folder} holds other files. Give the checkpoint a folder of its own.")
        write_json(ours, manifest)
    try:
        found = dict(json.loads(manifest.read_text()))
    except (ValueError, TypeError):
        found = {}
    reasons = {
        "format": f"is not a checkpoint of a mixinfer {kind}",
        "version": f"has format version {found.get('version')}, but mixinfer reads version {ours['version']}",
        "fingerprint": f"belongs to another {kind}, with another model, source, signal, seed or tolerance",
    }
    for key, reason in reasons.items():
        if found.get(key) != ours.get(key):
            raise ValueError(f"{folder} {reason}. Choose another folder, or delete this one.")


class Checkpoint:
    """Chunks are named by their first and last experiment, so a larger study can go on from a smaller one."""

    def __init__(self, folder: PathLike, plan: Plan) -> None:
        self.folder, self._plan = Path(folder), plan
        claim_folder(self.folder, "study", {"format": FORMAT, "version": VERSION, "fingerprint": plan.fingerprint()})

    def _path(self, index: int, size: int) -> Path:
        first = index * self._plan.chunk_size
        return self.folder / f"experiments-{first}-{first + size - 1}.npz"

    def write(self, index: int, results: list[Result]) -> None:
        arrays: dict[str, Array] = {}
        for model, (counts, pieces) in enumerate(results):
            arrays |= {f"{model}.counts": counts, f"{model}.pieces": np.array(len(pieces))}
            for number, piece in enumerate(pieces):
                table = piece.table
                fields = {
                    "rows": piece.rows,
                    "axis": astuple(table.axis),
                    "bounds": table.bounds,
                    "growth": table.growth,
                }
                fields |= {name: getattr(table, name) for name in _ARRAYS}
                arrays |= {f"{model}.{number}.{name}": np.asarray(value) for name, value in fields.items()}
        with whole_file(self._path(index, len(results[0][0])), overwrite=True) as scratch:
            np.savez(scratch, **arrays)  # type: ignore[arg-type]

    def read(self, index: int, size: int) -> list[Result] | None:
        """A finished chunk, or None if it is missing or damaged and must be computed again."""
        try:
            with self._path(index, size).open("rb") as file, np.load(file, allow_pickle=False) as arrays:

                def piece(key: str) -> Piece:
                    axis, (lower, upper) = (arrays[f"{key}.{name}"].tolist() for name in ("axis", "bounds"))
                    table = Table(Axis(*axis), (lower, upper), *(arrays[f"{key}.{name}"] for name in _ARRAYS))
                    table = replace(table, growth=float(arrays.get(f"{key}.growth", math.inf)))
                    return Piece(arrays[f"{key}.rows"], table, self._plan.depth)

                return [
                    (arrays[f"{m}.counts"], [piece(f"{m}.{n}") for n in range(arrays[f"{m}.pieces"])])
                    for m in range(len(self._plan.members))
                ]
        except (FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError):
            return None
