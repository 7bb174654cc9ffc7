"""Reading HistFactory JSON, with its patches."""

from __future__ import annotations

import copy
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jsonpatch

from mixinfer.models.workspace import WorkspaceModel, by_name
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import Array, as_column, as_counts, listed, one_of

LARGEST_FILE = 500_000_000
VERSION = "1.0.0"  # of the schema


def _document(source: Any) -> Any:
    if isinstance(source, Mapping | list):
        return source
    if Path(source).stat().st_size > LARGEST_FILE:
        raise ValueError(f"{source} is larger than the limit of 500 MB for a workspace.")
    try:
        return json.loads(Path(source).read_bytes())
    except RecursionError:
        raise ValueError(f"{source} is nested far more deeply than any workspace.") from None
    except ValueError as error:
        advice = "Unpack an archive first, and convert XML with `pyhf xml2json`."
        raise ValueError(f"{source} is not valid JSON: {error}. {advice}") from None


def _choose_patch(patchset: Mapping[str, Any], key: str | Sequence[Any] | None) -> Any:
    patches = by_name((each["metadata"] | {"patch": each["patch"]} for each in patchset["patches"]), "patches")
    if key is None:
        if len(patches) != 1:
            raise ValueError(
                f"The patch set holds {len(patches)} patches ({listed(patches, 3)}); choose one with patch= (--patch)."
            )
        key = next(iter(patches))
    if isinstance(key, str):
        return patches[one_of(key, patches, "patch")]["patch"]
    found = [each["patch"] for each in patches.values() if each["values"] == list(key)]
    if len(found) != 1:
        raise ValueError(f"{len(found)} patches have the values {list(key)} of {patchset['metadata']['labels']}.")
    return found[0]


def _patched(workspace: Any, patches: Any, key: str | Sequence[Any] | None) -> Any:
    if isinstance(patches, Mapping):
        digests = patches["metadata"].get("digests", {})
        text = json.dumps(workspace, sort_keys=True, ensure_ascii=False).encode()
        for kind, digest in digests.items():
            if hashlib.new(one_of(kind, ("sha256", "md5"), "digest"), text).hexdigest() != digest.lower():
                raise ValueError(f"The patch set was made for another workspace: their {kind} digests differ.")
        patches = _choose_patch(patches, key)
    elif key is not None:
        raise ValueError(f"This is one plain JSON patch, not a patch set, so it has no patch {key!r}.")
    try:
        return jsonpatch.apply_patch(dict(workspace), copy.deepcopy(patches))
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException) as error:
        raise ValueError(f"The patch does not fit this workspace: {str(error)[:200]}") from None


def read_workspace(
    source: PathLike | Mapping[str, Any],
    *,
    patchset: Any = None,
    patch: str | Sequence[Any] | None = None,
    measurement: str | None = None,
    poi: str | None = None,
) -> tuple[WorkspaceModel, dict[str, Array]]:
    """A pyhf workspace as a model, and its observed counts by channel.

    Parameters
    ----------
    source
        A JSON file, or the same as a dictionary.
    patchset, patch
        A patch set, and the name or the values of the patch to apply; or, as `patchset`, a plain JSON patch.
    measurement
        The measurement whose settings apply; by default the first, as in pyhf.
    poi
        A normfactor to take as the parameter of interest, in place of the measurement's.
    """
    workspace = _document(source)
    if not isinstance(workspace, Mapping) or "patches" in workspace:
        raise ValueError(
            "This is not a HistFactory workspace. If it is a patch or a patch set, give the background-only "
            "workspace first, and this as patchset= (--patchset)."
        )
    if patch is not None and patchset is None:
        raise ValueError(f"The patch {patch!r} needs the patch set that holds it: patchset= (--patchset).")
    try:
        if patchset is not None:
            workspace = _patched(workspace, _document(patchset), patch)
        one_of(workspace.get("version", VERSION), [VERSION], "workspace version")
        channels, measurements = workspace["channels"], by_name(workspace["measurements"], "measurements")
        if not measurements:
            raise ValueError("The workspace has no measurement, so it names no parameter of interest.")
        chosen = one_of(measurement or next(iter(measurements)), measurements, "measurement")
        model = WorkspaceModel(channels, measurements[chosen]["config"], poi)
        if len(measurements) > 1:
            model.notes += (f"The measurement is {chosen}, one of {len(measurements)}.",)
        observed = {
            name: as_counts(as_column(each["data"], f"Observation {name!r}"), f"Observation {name!r}", whole=False)
            for name, each in by_name(workspace["observations"], "observations").items()
        }
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        what = f"it lacks the key {error}" if isinstance(error, KeyError) else f"a part has the wrong form ({error})"
        raise ValueError(f"This is not a HistFactory workspace or patch set: {what}.") from None
    model.counts(observed)
    return model, observed
