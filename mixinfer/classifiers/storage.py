"""A fitted classifier as a NumPy archive: arrays and one JSON text, so that loading runs no stored code.

A setting or a learned attribute (one whose name ends in ``_``) may be a number, a string, None, an array,
or a list, tuple, dictionary, dataclass or classifier of such values. Classes must belong to this subpackage.
"""

import dataclasses
import importlib
import json
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from mixinfer.support.saving import PathLike, whole_file
from mixinfer.support.validation import Array

FORMAT = "mixinfer classifier"
VERSION = 1
_HOME = "mixinfer.classifiers."
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_UNREADABLE = (*_DAMAGED, KeyError, TypeError, ValueError, ImportError, AttributeError)


def write_classifier(classifier: BaseEstimator, path: PathLike, *, overwrite: bool) -> None:
    """Write the classifier's settings and all that it learned."""
    arrays: dict[str, Any] = {}
    header = json.dumps({"format": FORMAT, "version": VERSION, "classifier": _encode(classifier, arrays)})
    with whole_file(path, overwrite=overwrite) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, header=header, **arrays)


def read_classifier(path: PathLike) -> Any:
    """The inverse of `write_classifier`."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].item())
                if header["format"] != FORMAT:
                    raise ValueError(f"its format is {header['format']!r}")
                if header["version"] > VERSION:
                    raise ValueError(f"its format is version {header['version']}; upgrade mixinfer")
                return _decode(header["classifier"], archive)
        except _UNREADABLE as error:
            raise ValueError(f"Cannot read {path} as a saved mixinfer classifier: {error}.") from None


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # the fit has used it up, and predictions do not need it
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": _encode(value.tolist(), arrays)}
        key = f"array{len(arrays)}"
        arrays[key] = value
        return {"array": key}
    if isinstance(value, list):
        return [_encode(each, arrays) for each in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, Mapping):
        return {"items": _encode([list(item) for item in value.items()], arrays)}
    kind = type(value)
    if not (kind.__module__.startswith(_HOME) and _is_storable(kind)):
        raise TypeError(f"A {kind.__name__} cannot be saved without pickle; only mixinfer's own classes can.")
    if isinstance(value, BaseEstimator):
        given = value.get_params(deep=False)
        learned = {name: each for name, each in vars(value).items() if name.endswith("_")}
    else:
        given, learned = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, {}
    return {
        "class": f"{kind.__module__.removeprefix(_HOME)}.{kind.__name__}",
        "given": _encode(given, arrays),
        "learned": _encode(learned, arrays),
    }


def _decode(value: Any, arrays: Mapping[str, Array]) -> Any:
    match value:
        case list():
            return [_decode(each, arrays) for each in value]
        case {"array": key}:
            return arrays[key]
        case {"objects": entries}:
            return np.array(_decode(entries, arrays), dtype=object)
        case {"tuple": entries}:
            return tuple(_decode(entries, arrays))
        case {"items": entries}:
            return dict(_decode(entries, arrays))
        case {"class": path, "given": given, "learned": learned}:
            module, _, name = path.rpartition(".")
            kind = getattr(importlib.import_module(_HOME + module), name)
            if not (_is_storable(kind) and kind.__module__.startswith(_HOME)):
                raise ValueError(f"{path} is no part of a classifier")
            built = kind(**_decode(given, arrays))
            vars(built).update(_decode(learned, arrays))
            return built
    return value


def _is_storable(kind: Any) -> bool:
    return isinstance(kind, type) and (issubclass(kind, BaseEstimator) or dataclasses.is_dataclass(kind))
