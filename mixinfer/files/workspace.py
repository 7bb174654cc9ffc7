"""Reading HistFactory JSON, with its patches."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jsonpatch

from mixinfer.checks import Array, as_counts, one_of
from mixinfer.models.workspace import WorkspaceModel
from mixinfer.saving import PathLike

LARGEST_FILE = 500_000_000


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
        raise ValueError(f"{source} is not valid JSON: {error}.") from None


def _patched(workspace: Any, patches: Any, name: str | None) -> Any:
    if isinstance(patches, Mapping):
        digests = patches["metadata"].get("digests", {})
        text = json.dumps(workspace, sort_keys=True, ensure_ascii=False).encode()
        if any(
            hashlib.new(kind, text).hexdigest() != digests[kind] for kind in {"sha256", "md5"} & set(digests)
        ):
            raise ValueError("The patch set was made for another workspace: their digests differ.")
        by_name = {each["metadata"]["name"]: each["patch"] for each in patches["patches"]}
        if name is None and len(by_name) > 1:
            raise ValueError(
                f"The patch set holds {len(by_name)} patches, such as {next(iter(by_name))!r}; choose one with patch= (--patch)."
            )
        patches = by_name[one_of(name or next(iter(by_name)), by_name, "patch")]
    try:
        return jsonpatch.apply_patch(dict(workspace), patches)
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException) as error:
        raise ValueError(f"The patch does not fit this workspace: {str(error)[:200]}") from None


def read_workspace(
    source: PathLike | Mapping[str, Any],
    *,
    patchset: Any = None,
    patch: str | None = None,
    measurement: str | None = None,
    poi: str | None = None,
) -> tuple[WorkspaceModel, dict[str, Array]]:
    """A pyhf workspace as a model, and its observed counts by channel.

    Parameters
    ----------
    source
        A JSON file, or the same as a dictionary.
    patchset, patch
        A patch set and the name of the patch to apply; or, as `patchset`, a plain JSON patch.
    measurement
        The measurement whose settings apply; by default the first, as in pyhf.
    poi
        A normfactor to take as the parameter of interest, in place of the measurement's.
    """
    workspace = _document(source)
    if patch is not None and patchset is None:
        raise ValueError(f"The patch {patch!r} needs the patch set that holds it: patchset= (--patchset).")
    try:
        if patchset is not None:
            workspace = _patched(workspace, _document(patchset), patch)
        configs = {each["name"]: each["config"] for each in workspace["measurements"]}
        config = configs[one_of(measurement or next(iter(configs), ""), configs, "measurement")]
        names = [channel["name"] for channel in workspace["channels"]]
        if len(set(names)) != len(names) or not names:
            raise ValueError(f"A workspace needs channels with distinct names, not {names}.")
        model = WorkspaceModel(workspace["channels"], config, poi)
        observed = {
            each["name"]: as_counts(each["data"], "Each observed count", whole=False)
            for each in workspace["observations"]
        }
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        what = (
            f"it lacks the key {error}"
            if isinstance(error, KeyError)
            else f"a part has the wrong form ({error})"
        )
        raise ValueError(f"This is not a HistFactory workspace or patch set: {what}.") from None
    model.counts(observed)
    return model, observed
