"""The analysis file: its keys, and their checking. It holds plain values only, so it cannot run code."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from mixinfer.support.saving import PathLike
from mixinfer.support.validation import one_of

VERSION = 1
LARGEST_FILE = 1_000_000
MOST_NESTING = 8
MOST_BACKGROUNDS = 100

Names = str | Annotated[list[str], Meta(min_length=1)]
PriorText = str | float
Section = TypeVar("Section", bound=Struct)


class Observed(Struct, kw_only=True):
    """Where events are kept."""

    files: Names
    tree: str | None = None
    selection: str | None = None
    decimal: str | None = None
    score: str | None = None
    weight: str | bool | None = None  # None if the user has not said

    @property
    def paths(self) -> list[str]:
        return [self.files] if isinstance(self.files, str) else self.files


class Simulated(Observed, kw_only=True):
    total: float | None = None
    id: Names | None = None
    variations: dict[str, Any] = {}


class Priors(Struct):
    b: PriorText | dict[str, PriorText] | None = None
    efficiency: PriorText | None = None
    signal: str | None = None


class Classifier(Struct):
    name: str = "PenalizedLogit"
    folds: int | None = None
    holdout: float | None = None
    observable: list[str] = []
    settings: dict[str, Any] = {}


class Model(Struct):
    kind: str | None = None
    cut: float | None = None
    thresholds: list[float] | None = None
    exact_templates: bool = False
    parameter: str | None = None
    method: str = "auto"
    tolerance: float | None = None


class Result(Struct):
    level: float = 0.9
    flux: float | None = None
    flux_name: str | None = None
    flux_unit: str | None = None
    statistical_only: bool = False
    experiments: Annotated[int, Meta(ge=20, le=100_000)] = 400
    title: str | None = None
    folder: str | None = None


class Settings(Struct, kw_only=True):
    """A whole analysis. `backgrounds` also holds a lone ``[background]``, under that name.

    A sample's own selection defines it, and its total then sets its yield. The common `selection` comes after.
    """

    version: int = VERSION
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    features: str | list[str] | None = None
    score: str | None = None
    selection: str | None = None
    id: Names | None = None
    signal: Simulated
    backgrounds: Annotated[dict[str, Simulated], Meta(min_length=1, max_length=MOST_BACKGROUNDS)]
    observed: Observed | None = None
    priors: Priors = field(default_factory=Priors)
    classifier: Classifier | None = None
    model: Model = field(default_factory=Model)
    result: Result = field(default_factory=Result)


_SECTIONS: dict[str, type[Struct]] = {
    "signal": Simulated,
    "background": Simulated,
    "observed": Observed,
    "priors": Priors,
    "classifier": Classifier,
    "model": Model,
    "result": Result,
}


def section(table: Any, kind: type[Section], where: str) -> Section:
    """`table` as a `kind`. A key that is unknown is refused, with the nearest valid one."""
    for key in table if isinstance(table, dict) else ():
        one_of(key, kind.__struct_fields__, f"key in {where}:")
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        plain = str(error).replace("$.", "").replace(" | null", "").replace("object", "table")
        raise ValueError(f"In {where}: {plain.replace('Object missing required field', 'there is no')}.") from None


def parse_settings(document: Mapping[str, Any]) -> Settings:
    tables = dict(document)
    if tables.get("version", VERSION) != VERSION:
        raise ValueError(f"Its version is {tables['version']!r}, but this mixinfer reads version {VERSION}.")
    for key, table in tables.items():
        if one_of(key, [*Settings.__struct_fields__, "background"], "key or section") in _SECTIONS:
            section(table, _SECTIONS[key], f"[{key}]")
    if ("background" in tables) == ("backgrounds" in tables):
        raise ValueError("Give either a [background] section, or a [backgrounds.NAME] section for each.")
    if "background" in tables:
        tables["backgrounds"] = {"background": tables.pop("background")}
    for name, table in tables["backgrounds"].items() if isinstance(tables["backgrounds"], dict) else ():
        section(table, Simulated, f"[backgrounds.{name}]")
    settings = section(tables, Settings, "the file")
    if settings.features in ("", []):
        raise ValueError("The list of features is empty. Name the columns to train on.")
    if settings.features is not None and settings.score is not None:
        raise ValueError("Give features, to train a classifier, or the score of one already trained; not both.")
    if settings.features is None and settings.classifier is not None:
        raise ValueError("A classifier needs features to train on. Name them (--features, or features =).")
    ids = [settings.id, settings.signal.id, *(each.id for each in settings.backgrounds.values())]
    if settings.features is None and any(ids):
        raise ValueError("An id keeps events together in the training, so it needs features to train on.")
    return settings


def read_document(path: PathLike) -> dict[str, Any]:
    """The tables of an analysis file, with its paths made independent of the working folder."""
    try:
        if Path(path).stat().st_size > LARGEST_FILE:
            raise ValueError("It is larger than 1 MB. Event files go after --signal, --background or --observed.")
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        _check_nesting(document, MOST_NESTING)
        parse_settings(document)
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
