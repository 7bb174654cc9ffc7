"""Finding a workspace and its signal patches among JSON files, and applying a patch."""

from __future__ import annotations

import copy
import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

import jsonpatch
import msgspec

from mixinfer.files.archives import json_files
from mixinfer.files.histfactory import PatchOperation, PatchSetLayout, laid_out, plain
from mixinfer.support.validation import listed, one_of, within

_START_OF_A_PATCH = re.compile(rb'\s*\[\s*\{.{0,200}?"(op|path|value|from)"', re.DOTALL)
_LAST_NUMBERS = re.compile(r"(?:[_.-]\d+(?:[p.]\d+)?)+$")


@dataclass(frozen=True)
class Patch:
    """One signal point. Its `operations` stay JSON text until they are needed."""

    name: str
    values: tuple[Any, ...]
    operations: Any = field(repr=False)
    file: str = ""
    labels: tuple[str, ...] = ()

    def applied(self, workspace: Mapping[str, Any]) -> Any:
        """A patched workspace, which shares with the original every part that the patch leaves alone."""
        own = self.operations
        operations = _parsed(self.file, own) if isinstance(own, bytes) else copy.deepcopy(own)
        laid_out(operations, list[PatchOperation], "patch")
        patched: Any = dict(workspace)
        try:
            for operation in operations:
                if operation["op"] in ("move", "copy"):
                    patched = copy.deepcopy(patched)
                pointer, part = jsonpatch.JsonPointer(operation["path"]), patched
                for step in pointer.parts[:-1]:
                    inner = copy.copy(pointer.walk(part, step))
                    part[pointer.get_part(part, step)], part = inner, inner
                patched = jsonpatch.apply_patch(patched, [operation], in_place=True)
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError, IndexError) as error:
            raise ValueError(f"The patch does not fit this workspace: {str(error)[:200]}") from None
        return patched


def _parsed(name: str, text: bytes) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError(f"{name} is nested far more deeply than any workspace.") from None
    except ValueError as error:
        advice = " Convert XML with `pyhf xml2json`." * text.lstrip().startswith(b"<")
        advice += " Read a datacard with read_datacard." * (b"imax" in text)
        raise ValueError(f"{name} is not valid JSON: {error}.{advice}") from None


@dataclass(frozen=True, eq=False)
class Document:
    """One JSON file, as text or already parsed."""

    name: str
    source: Any

    @cached_property
    def content(self) -> Any:
        return _parsed(self.name, self.source) if isinstance(self.source, bytes) else self.source

    @cached_property
    def _unopened(self) -> PatchSetLayout[msgspec.Raw] | None:
        """As a patch set whose patches stay text, which is many times faster. Python's NaN is beyond this parser."""
        with suppress(msgspec.DecodeError, RecursionError):
            if isinstance(self.source, bytes) and b'"patches"' in self.source:
                return msgspec.json.decode(self.source, type=PatchSetLayout[msgspec.Raw])
        return None

    @cached_property
    def _patchset(self) -> PatchSetLayout[Any]:
        with within(self.name):
            return self._unopened or laid_out(self.content, PatchSetLayout[Any], "patch set")

    @cached_property
    def kind(self) -> str:
        """Hundreds of single patches need not be parsed to tell."""
        if isinstance(self.source, bytes) and _START_OF_A_PATCH.match(self.source):
            return "patch"
        keys = ["patches"] if self._unopened else self.content if isinstance(self.content, Mapping) else ()
        return "patchset" if "patches" in keys else "workspace" if "channels" in keys else "other"

    @property
    def folder(self) -> PurePosixPath:
        return PurePosixPath(self.name).parent

    def digest(self, kind: str) -> str:
        return hashlib.new(kind, self._canonical).hexdigest()

    @cached_property
    def _canonical(self) -> bytes:
        return json.dumps(self.content, sort_keys=True, ensure_ascii=False).encode()

    @property
    def digests(self) -> Mapping[Any, str]:
        return self._patchset.metadata.digests

    def is_for(self, workspace: Document) -> bool:
        return all(workspace.digest(kind) == digest.lower() for kind, digest in self.digests.items())

    def patches_for(self, workspace: Document) -> list[Patch]:
        if self.kind == "patch" or (self.kind == "other" and isinstance(self.content, list)):
            name = re.sub(r"^patch[._-]|[._-]patch$", "", PurePosixPath(self.name).name.removesuffix(".json"))
            return [Patch(name, _values_in(name), self.source, self.name)]
        if not self.is_for(workspace):
            raise ValueError(f"The patch set {self.name} was made for another workspace: their digests differ.")
        labels, found = self._patchset.metadata.labels, []
        for each in self._patchset.patches:
            operations = bytes(each.patch) if self._unopened else each.patch
            found.append(Patch(each.metadata.name, each.metadata.values, operations, self.name, labels))
        return found


def _values_in(name: str) -> tuple[float, ...]:
    """The numbers that end a name such as sbottom_1400_950_60 or C1N2_152p5_22p5."""
    ending = _LAST_NUMBERS.search(name)
    numbers = [float(each.replace("p", ".")) for each in re.findall(r"\d+(?:[p.]\d+)?", ending[0] if ending else "")]
    return tuple(int(each) if each.is_integer() else each for each in numbers)


def documents(source: Any) -> list[Document]:
    """Those in a file, archive or folder; or the one that is given as a dictionary or list."""
    if isinstance(source, Mapping | list):
        return [Document("given", plain(source))]
    return [Document(name, text) for name, text in json_files(source).items()]


def _named(wanted: str, among: Sequence[Document]) -> list[Document]:
    """Those with this path, or with it as whole folders or a file's name, or else anywhere in the path."""
    wanted = wanted.strip("/")
    whole = [each for each in among if f"/{wanted.removesuffix('.json')}/" in f"/{each.name.removesuffix('.json')}/"]
    return [each for each in among if each.name == wanted] or whole or [each for each in among if wanted in each.name]


def workspaces(found: Sequence[Document]) -> list[Document]:
    """A file on its own is taken for a workspace, so that its faults are named."""
    return list(found) if len(found) == 1 else [each for each in found if each.kind == "workspace"]


def choose(found: Sequence[Document], region: str | None, patchset: Any) -> tuple[Document, list[Patch]]:
    """One workspace, and its patches: those of `patchset`, or else all that belong to it."""
    every = workspaces(found)
    if not every:
        held = f"Its JSON files are {_names(found)}." if found else "If it holds datacards, unpack it and give one."
        raise ValueError(f"There is no workspace in this archive. {held}")
    chosen = every if region is None else _named(region, every)
    if len(chosen) != 1:
        fault = (
            "The archive holds several workspaces" if region is None else f"{len(chosen)} workspaces match {region!r}"
        )
        raise ValueError(f"{fault}. Choose with region= (--region), by folder or name: {_names(chosen or every)}.")
    (workspace,) = chosen
    if workspace.kind == "patchset" or not isinstance(workspace.content, Mapping):
        raise ValueError(
            "This is not a HistFactory workspace. If it is a patch or a patch set, give the background-only "
            "workspace first, and this as patchset= (--patchset)."
        )
    own = _belonging(workspace, [each for each in found if each is not workspace])
    if patchset is not None:
        own = (_named(patchset, own) if isinstance(patchset, str) else []) or documents(patchset)
    return workspace, [patch for each in own for patch in each.patches_for(workspace)]


def _belonging(workspace: Document, others: Sequence[Document]) -> list[Document]:
    """The patch sets that were made for it; else the patches in its folder, less those of workspaces further in."""
    if made := [each for each in others if each.kind == "patchset" and each.digests and each.is_for(workspace)]:
        return made
    rivals = [each for each in others if each.kind == "workspace"]
    folders = {each.folder for each in (workspace, *rivals)}

    def is_own(each: Document) -> bool:
        home = next((folder for folder in PurePosixPath(each.name).parents if folder in folders), None)
        taken = each.kind == "patchset" and each.digests and any(map(each.is_for, rivals))
        return (home == workspace.folder or not rivals) and not taken

    return [each for each in others if each.kind in ("patch", "patchset") and is_own(each)]


def find_patch(patches: Sequence[Patch], key: Any) -> Patch:
    """By its name or its values; or the only one, for None."""
    if key is None:
        if len(patches) != 1:
            names = listed((each.name for each in patches), 5)
            raise ValueError(f"There are {len(patches)} patches ({names}); choose one with patch= (--patch).")
        return patches[0]
    found = matching(patches, key)
    if isinstance(key, str) and not found:
        one_of(key, [each.name for each in patches], "patch")
    if len(files := dict.fromkeys(each.file for each in found)) > 1:
        raise ValueError(f"The patch {key!r} is in {listed(files)}; choose one with patchset= (--patchset).")
    if len(found) != 1:
        what = f"the name {key!r}" if isinstance(key, str) else f"the values {key} of {list(patches[0].labels)}"
        raise ValueError(f"{len(found)} patches have {what}.")
    return found[0]


def matching(patches: Sequence[Patch], key: Any) -> list[Patch]:
    if isinstance(key, str):
        return [each for each in patches if key in (each.name, each.file, PurePosixPath(each.file).name)]
    return [each for each in patches if each.values == (tuple(key) if isinstance(key, Iterable) else (key,))]


def _names(found: Sequence[Document]) -> str:
    return listed(each.name for each in found)
