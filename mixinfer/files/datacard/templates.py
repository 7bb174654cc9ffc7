"""The histograms that a card's `shapes` lines point to."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from mixinfer.files.datacard.card import Card, Column, Shapes
from mixinfer.support.validation import Array, listed, within

CONTENTS = {"TH1D": ">f8", "TH1F": ">f4", "TH1L": ">i8", "TH1I": ">i4", "TH1S": ">i2", "TH1C": ">i1"}
_BYTE_COUNT = 0x3FFFFFFF  # ROOT marks a length by a higher bit


class ShapeFiles(ExitStack):
    """Keeps each file open until the card is read."""

    def __init__(self, card: Card, folder: Path, keywords: Mapping[str, str]) -> None:
        super().__init__()
        self._shapes, self._folder, self._keywords = card.shapes, folder, keywords
        self._folders: dict[tuple[str, str], Any] = {}
        self.notes: dict[str, None] = {}

    def line_of(self, column: Column) -> Shapes | None:
        """None in a bin that is only counted. The order is Combine's."""
        channel, process = column
        for key in ((channel, process), (channel, "*"), ("*", process), ("*", "*")):
            if key in self._shapes:
                return None if self._shapes[key].file == "FAKE" else self._shapes[key]
        if self._shapes:
            raise ValueError(f"No shapes line covers {process} in {channel}. For a count, add: shapes * {channel} FAKE")
        return None

    def has(self, column: Column, systematic: str) -> bool:
        shapes = self.line_of(column)
        return bool(shapes and shapes.varied and self._key(shapes, column, systematic, needed=False))

    def read(self, column: Column, systematic: str = "", *, variances: bool = False) -> Array:
        """The contents of a histogram's bins, without its overflows; or their variances."""
        shapes = self.line_of(column)
        assert shapes is not None
        with within(f"Line {shapes.line}"):
            if systematic and not shapes.varied:
                raise ValueError(f"It has no pattern for the shapes of systematics, which {systematic} needs.")
            key = self._key(shapes, column, systematic, needed=True)
            if key.fClassName not in CONTENTS:
                raise ValueError(f"{key.fName} is a {key.fClassName}. Only one-dimensional histograms can be read.")
            try:
                values = _arrays(key)[variances]
            except Exception as error:  # each compression library has errors of its own
                raise ValueError(f"The histogram {key.fName} is damaged: {error}") from None
            if not np.isfinite(values).all():
                raise ValueError(f"The histogram {key.fName} holds NaN or infinite values.")
        return values

    def _key(self, shapes: Shapes, column: Column, systematic: str, *, needed: bool) -> Any:
        words = {"CHANNEL": column[0], "PROCESS": column[1], "SYSTEMATIC": systematic, **self._keywords}
        file, name = (_filled(each, words) for each in (shapes.file, shapes.varied if systematic else shapes.nominal))
        if ":" in name:
            raise ValueError(f"{name} is in a RooFit workspace or a tree. Only histograms (TH1) can be read as shapes.")
        folder, _, last = name.rpartition("/")
        keys = self._keys(file, folder)
        if needed and last not in keys:
            alike = [each for each in keys if each[:3] == last[:3]] or keys
            hint = f"Beside it are {listed(sorted(alike, key=len), 6)}." if keys else f"It has no folder {folder}."
            raise ValueError(f"{file} has no histogram {name}. {hint}")
        return keys.get(last)

    def _keys(self, file: str, folder: str) -> Any:
        if (file, "/") not in self._folders:
            self._folders[file, "/"] = self._open(file)
        if (file, folder) not in self._folders:
            top = self._folders[file, "/"]
            inner = top.get(folder) if folder.strip("/") else top
            names = inner.keys(recursive=False, cycle=False) if hasattr(inner, "classname_of") else ()
            self._folders[file, folder] = {name: inner.key(name) for name in names}
        return self._folders[file, folder]

    def _open(self, file: str) -> Any:
        import uproot

        *_, beside = candidates = places(file, self._folder)
        path = next((each for each in candidates if each.is_file()), None)
        if path is None:
            raise ValueError(f"The file {file} does not exist, in {self._folder} or from here.")
        if path is beside:
            self.notes["The folders that the card names do not exist here, so its shapes are from files beside it."] = (
                None
            )
        try:
            return self.enter_context(uproot.open({str(path): None}, handler=uproot.MemmapSource))
        except Exception as error:
            raise ValueError(f"{path} is no ROOT file, or it is damaged: {str(error).splitlines()[0]}") from None


def places(file: str, folder: Path) -> list[Path]:
    """Where to look for a card's file, in turn. Published cards often name a folder on their authors' machine."""
    return [folder / file, Path(file), folder / PurePosixPath(file).name]


def _filled(pattern: str, words: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        for word in sorted(words, key=len, reverse=True):
            if match[1].startswith(word):
                return words[word] + match[1].removeprefix(word)
        option = "mass= (--mass)" if match[1].startswith("MASS") else "keywords= (--keyword WORD=VALUE)"
        raise ValueError(f"Give the value of {match[0]} with {option}.")

    return re.sub(r"\$(\w*)", value, pattern)


def _arrays(key: Any) -> tuple[Array, Array]:
    """A TH1's contents and variances. Building the whole object would take ten times as long, for each of thousands.

    The class is a TH1 and then its contents. A TH1 is seven parts that state their lengths, with a count of cells after
    the fourth; 68 bytes of numbers; the contours; and the squared weights.
    """
    data = key.get_uncompressed_chunk_cursor()[0].raw_data.tobytes()

    def after(start: int) -> int:
        return start + 4 + (struct.unpack_from(">I", data, start)[0] & _BYTE_COUNT)

    def array(start: int, kind: str) -> Array:
        return np.frombuffer(data, kind, struct.unpack_from(">I", data, start)[0], start + 4).astype(float)

    contents, start = array(after(6), CONTENTS[key.fClassName])[1:-1], 12
    for part in range(7):
        start = after(start) + 4 * (part == 3)
    squares = array(start + 72 + 8 * len(array(start + 68, ">f8")), ">f8")[1:-1]
    if len(squares) not in (0, len(contents)) or not len(contents):
        raise ValueError("its arrays differ in length")
    return contents, squares if len(squares) else np.abs(contents)
