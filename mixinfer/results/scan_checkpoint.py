"""A scan's checkpoint folder, which can be read while the scan runs or after it was stopped.

Each finished point is a file, named by all that decides its result. So any call can use it, and one whose model has
changed computes it again. Each call also keeps a journal, which says what its own points are: a line with all its keys,
and then one for each point that it has finished.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from mixinfer.results.point import Point
from mixinfer.results.scan import Scan
from mixinfer.results.scan_storage import Key, SavedPoint
from mixinfer.results.storage import SCAN_CHECKPOINT, as_document, from_document
from mixinfer.support.saving import write_json

MANIFEST = {"format": SCAN_CHECKPOINT, "version": 1}


@dataclass(frozen=True)
class Heading:
    keys: tuple[Key, ...]
    labels: tuple[str, ...]
    cross_sections: tuple[float, ...]
    unit: str


@dataclass(frozen=True)
class Done:
    """A point with a `fingerprint` has a file, and one without failed for this `reason`."""

    key: Key
    blind: bool = False
    fingerprint: Annotated[str, Meta(pattern=r"\A[0-9a-f]*\Z")] = ""
    reason: str = ""


def _point_file(folder: Path, fingerprint: str) -> Path:
    return folder / f"point-{fingerprint}.json"


def read_point(folder: Path, fingerprint: str) -> Point | None:
    """None if it is missing or damaged, and must be computed again."""
    with suppress(OSError, ValueError):
        return from_document(json.loads(_point_file(folder, fingerprint).read_bytes()), SavedPoint).point()
    return None


def write_point(folder: Path, fingerprint: str, point: Point) -> None:
    write_json(as_document(SavedPoint.of(point)), _point_file(folder, fingerprint), overwrite=True)


class Journal:
    """That of one call. Others may use the folder at the same time, so it has a file of its own."""

    def __init__(
        self, folder: Path, keys: Sequence[Any], labels: tuple[str, ...], sizes: Mapping[Any, float], unit: str
    ) -> None:
        self.folder, self._file = folder, folder / f"call-{time.time_ns()}-{os.getpid()}.jsonl"
        self._file.unlink(missing_ok=True)  # a coarse clock can give two calls the same time
        self.add(Heading(tuple(keys), labels, tuple(sizes.values()), unit))

    def add(self, line: Heading | Done) -> None:
        with self._file.open("a", encoding="utf-8") as stream:
            stream.write(json.dumps(as_document(line)) + "\n")


def finished_part(folder: Path) -> Scan:
    """What the latest call has done so far."""
    journal = max(folder.glob("call-*.jsonl"), default=None)
    lines = journal.read_bytes().split(b"\n")[:-1] if journal else []  # the last is empty, or still being written
    try:
        headings = [from_document(json.loads(line), Heading) for line in lines[:1]]
        done = [from_document(json.loads(line), Done) for line in lines[1:]]
    except ValueError as error:
        raise ValueError(f"{journal} is damaged: {error}. Run the scan again, which reuses its points.") from None
    found = {each.key: read_point(folder, each.fingerprint) if each.fingerprint else each.reason for each in done}
    if not any(isinstance(each, Point) for each in found.values()):
        raise ValueError(f"The latest scan in {folder} has finished no point yet. Wait for it, or run it again.")
    (heading,), blind = headings, any(each.blind for each in done)
    sizes = dict(zip(heading.keys, heading.cross_sections, strict=False))
    return Scan.gathered({key: found.get(key) for key in heading.keys}, heading.labels, sizes, heading.unit, blind)
