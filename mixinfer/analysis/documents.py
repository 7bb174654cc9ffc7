"""An analysis file's tables as plain dictionaries, which options can change before they become settings."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mixinfer.analysis.definitions import refuse_idle_definitions
from mixinfer.analysis.settings import parse_settings, with_defaults
from mixinfer.support.saving import PathLike

LARGEST_FILE = 1_000_000  # bytes; a larger one is most likely a file of events
MOST_NESTING = 8  # the definitions of a background's varied side lie 7 deep


def read_document(path: PathLike) -> dict[str, Any]:
    """The tables of an analysis file, with its paths made independent of the working folder."""
    try:
        if Path(path).stat().st_size > LARGEST_FILE:
            raise ValueError("It is larger than 1 MB. Event files go after --signal, --background or --observed.")
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        _check_nesting(document, MOST_NESTING)
        refuse_idle_definitions(parse_settings(document := with_defaults(document)))
    except UnicodeDecodeError:
        raise ValueError(f"Cannot read the analysis file {path}: it is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise ValueError(f"Cannot read the analysis file {path}: it is nested over {MOST_NESTING} deep.") from None
    except ValueError as error:
        raise ValueError(f"Cannot read the analysis file {path}. {error}") from None

    def beside(name: str) -> str:
        return os.path.join(os.path.dirname(path), os.path.expanduser(name))

    if "folder" in document.get("result", {}):
        document["result"]["folder"] = beside(document["result"]["folder"])
    return with_files(document, lambda names: [beside(name) for name in names])


def _check_nesting(value: Any, room: int) -> None:
    if isinstance(value, dict | list):
        if not room:
            raise RecursionError
        for each in value.values() if isinstance(value, dict) else value:
            _check_nesting(each, room - 1)


def with_files(value: Any, change: Callable[[list[str]], list[str]]) -> Any:
    """A copy of a document in which each list of event files is changed."""
    if not isinstance(value, dict):
        return value
    copy = {key: with_files(each, change) for key, each in value.items()}
    names = [copy["files"]] if isinstance(copy.get("files"), str) else copy.get("files")
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        copy["files"] = change(names)
    return copy


def stated(value: Any) -> Any:
    """A copy of a document without the keys that say nothing."""
    if not isinstance(value, dict):
        return value
    copy = {key: stated(each) for key, each in value.items()}
    return {key: each for key, each in copy.items() if each is not None and each not in ({}, [])}
