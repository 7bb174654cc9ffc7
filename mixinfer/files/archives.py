"""The JSON files in an archive, read in memory. Nothing is ever unpacked to disk."""

from __future__ import annotations

import gzip
import io
import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any

from mixinfer.support.saving import PathLike

LARGEST_FILE, LARGEST_ARCHIVE = 500_000_000, 1_000_000_000  # bytes, unpacked
READ_AT_ONCE = 100_000_000  # bytes; a tar up to this size is unpacked only once, and a larger one checked first
MOST_MEMBERS, DEEPEST = 50_000, 3  # HEPData's own download is a zip of archives, which can hold .json.gz files
WANTED = (".json", ".gz", ".tgz", ".tar", ".zip", ".bz2", ".xz")
_MARKS = (b"\x1f\x8b", b"PK\x03\x04", b"PK\x05\x06", b"BZh", b"\xfd7zXZ")
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


def is_packed(start: bytes) -> bool:
    """Whether these first 512 bytes are those of an archive or a gzip file. Downloads often lose their suffix."""
    return start.startswith(_MARKS) or start[257:262] == b"ustar"


def json_paths(path: Path) -> list[Path]:
    """The files that are read from a folder; or the one file itself."""
    if not path.is_dir():
        return [path]
    return sorted(each for each in path.rglob("*.json*") if each.is_file() and _is_wanted(each.name))


def json_files(path: PathLike) -> dict[str, bytes]:
    """The text of each JSON file by its path in the archive or folder; or that of the one file itself."""
    path, reader = Path(path), _Unpacker(str(path))
    files: dict[str, bytes] = {}
    for each in json_paths(path):
        name = (each.relative_to(path) if path.is_dir() else Path(each.name)).as_posix()
        reader.count(name, each.stat().st_size)
        try:
            with each.open("rb") as stream:
                files |= reader.files(name, stream, 0)
        except _DAMAGE as error:
            raise ValueError(f"{each} is damaged or cut short, so it cannot be unpacked: {error}") from None
    return files


def _is_wanted(name: str) -> bool:
    """macOS adds a hidden twin of each file."""
    return name.lower().endswith(WANTED) and not PurePosixPath(name).name.startswith("._")


class _Unpacker:
    def __init__(self, source: str) -> None:
        self.source, self.size, self.members = source, 0, 0

    def count(self, name: str, size: int) -> None:
        """Before a member is read."""
        windows = PureWindowsPath(name)  # which reads both kinds of slash
        if windows.anchor or ".." in windows.parts:
            raise ValueError(f"{self.source} holds the path {name!r}, which leads outside the archive.")
        self.size, self.members = self.size + size, self.members + 1
        if size > LARGEST_FILE:
            raise ValueError(f"{self.source}: {name} unpacks to more than the limit of 500 MB for one file.")
        if self.size > LARGEST_ARCHIVE or self.members > MOST_MEMBERS:
            raise ValueError(f"{self.source} unpacks to more than the limit of 1 GB or {MOST_MEMBERS:,} files.")

    def files(self, name: str, stream: IO[bytes], depth: int) -> Iterator[tuple[str, bytes]]:
        start = stream.read(512)
        stream.seek(0)
        if not is_packed(start):
            yield name, stream.read()
            return
        if depth > DEEPEST:
            raise ValueError(f"{self.source} holds archives within archives, more than {DEEPEST} deep.")
        if start.startswith(b"PK"):
            members = self._of_zip(stream)
        elif tarfile.is_tarfile(stream):
            members = self._of_tar(stream)
        elif start.startswith(_MARKS[0]):
            yield from self.files(name.removesuffix(".gz"), io.BytesIO(self._inflated(name, stream)), depth + 1)
            return
        else:
            raise tarfile.ReadError("it is compressed, but is no tar archive")
        for inner, data in members:
            path = PurePosixPath(name if depth else "", inner.replace("\\", "/"))
            yield from self.files(str(path), io.BytesIO(data), depth + 1)

    def _inflated(self, name: str, stream: IO[bytes]) -> bytes:
        """A gzip file ends with its size, modulo 4 GB. That refuses most that are too large at once."""
        stream.seek(-4, io.SEEK_END)
        stated = int.from_bytes(stream.read(4), "little")
        if LARGEST_FILE < stated < 1040 * stream.tell():  # no more can be packed in, so a larger one is damage
            self.count(f"{name}, unless it is damaged,", stated)
        stream.seek(0)
        data = gzip.GzipFile(fileobj=stream).read(LARGEST_FILE + 1)
        self.count(name, len(data))
        return data

    def _of_zip(self, stream: IO[bytes]) -> Iterator[tuple[str, bytes]]:
        with zipfile.ZipFile(stream) as archive:
            for each in archive.infolist():
                self.count(each.filename, each.file_size)
            for each in archive.infolist():
                if _is_wanted(each.filename) and not each.is_dir():
                    with archive.open(each) as member:
                        yield each.filename, member.read(each.file_size)

    def _of_tar(self, stream: IO[bytes]) -> Iterator[tuple[str, bytes]]:
        """A tar states each size just before its file. Past the first few, all sizes are seen before more is kept."""
        stream.seek(0)
        with tarfile.open(fileobj=stream) as archive:
            extract: Any = archive.extractfile
            later = []
            for each in archive:
                self.count(each.name, each.size)
                if each.issym() or each.islnk():
                    target = PurePosixPath(each.name).parent / each.linkname if each.issym() else each.linkname
                    self.count(posixpath.normpath(target), 0)
                elif each.isfile() and _is_wanted(each.name):
                    if self.size > READ_AT_ONCE:
                        later.append(each)
                    else:
                        yield each.name, extract(each).read()
            yield from ((each.name, extract(each).read()) for each in later)
