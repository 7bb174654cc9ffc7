"""A folder that holds a study's finished chunks, as plain arrays."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from mixinfer.results.table import Axis, Table
from mixinfer.studies.fitting import Piece
from mixinfer.studies.plan import Plan, Result
from mixinfer.support.saving import PathLike, whole_file, write_json
from mixinfer.support.validation import Array

FORMAT, VERSION = "mixinfer study", 2
ANOTHER = "belongs to another {}, with another model, source, signal, seed or tolerance"
_ARRAYS = ("nodes", "values", "errors")


def claim_folder(folder: Path, kind: str, ours: Mapping[str, object]) -> None:
    """Make the folder a checkpoint with the manifest `ours`, unless it holds anything else."""
    folder.mkdir(parents=True, exist_ok=True)
    # One look at the folder, since another process may be claiming it too.
    held, manifest = [path for path in folder.iterdir() if not path.name.startswith(".")], folder / f"{kind}.json"
    if manifest not in held:
        if held:
            raise FileExistsError(f"{folder} holds other files. Give the checkpoint a folder of its own.")
        write_json(ours, manifest, overwrite=True)
    try:
        found = dict(json.loads(manifest.read_text()))
    except (ValueError, TypeError):
        found = {}
    reasons = {
        "format": f"is not a checkpoint of a mixinfer {kind}",
        "version": f"has format version {found.get('version')}, but mixinfer reads version {ours['version']}",
        "fingerprint": ANOTHER.format(kind),
    }
    for key, reason in reasons.items():
        if found.get(key) != ours.get(key):
            raise ValueError(f"{folder} {reason}. Choose another folder, or delete this one.")


class Checkpoint:
    """Chunks are named by their first and last experiment, so a larger study can go on from a smaller one."""

    def __init__(self, folder: PathLike, plan: Plan) -> None:
        self.folder, self._plan = Path(folder), plan
        ours = {"format": FORMAT, "version": VERSION, "fingerprint": plan.fingerprint()}
        if (earlier := self._version_1()) is not None:
            same = earlier == ours["fingerprint"] or self._repeats_a_chunk()
            if not same:
                raise ValueError(f"{self.folder} {ANOTHER.format('study')}. Choose another folder, or delete this one.")
            write_json(ours, self.folder / "study.json", overwrite=True)
        claim_folder(self.folder, "study", ours)

    def _version_1(self) -> str | None:
        """The fingerprint, if the folder has that version. It depended on coordinates that have since changed."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            found = json.loads((self.folder / "study.json").read_text())
            if (found["format"], found["version"]) == (FORMAT, 1):
                return str(found["fingerprint"])
        return None

    def _repeats_a_chunk(self) -> bool:
        """Whether this plan gives a saved chunk's very counts, and its curves within the tolerance."""
        if not (paths := sorted(self.folder.glob("experiments-*-*.npz"))):
            return True
        first, last = map(int, paths[0].stem.split("-")[1:])
        chunk = first // self._plan.chunk_size, last - first + 1
        if (saved := self.read(*chunk)) is None or chunk[1] > self._plan.chunk_size:
            return False
        for member, old, new in zip(self._plan.members, saved, self._plan.run_chunk(*chunk), strict=True):
            if not np.array_equal(old[0], new[0]):
                return False
            fresh = {row: (piece.table, index) for piece in new[1] for index, row in enumerate(piece.rows)}
            for piece in old[1]:
                for row, values, depths in zip(piece.rows, piece.table.values, piece.table.depths(), strict=True):
                    table, index = fresh[row]
                    changes = table(piece.table.nodes[depths < 5])[index] - values[depths < 5]
                    if np.ptp(changes) > 2 * member.fitter.tolerance:
                        return False
        return True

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
