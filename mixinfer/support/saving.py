"""Writing a file so that a failure leaves the earlier one whole."""

import json
import math
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]


def refuse_overwrite(path: PathLike, overwrite: bool) -> Path:
    """`path`, if it may be written."""
    target = Path(path)
    if target.exists() and not overwrite:
        raise FileExistsError(f"{target} exists. Choose another name, or replace it with overwrite=True (--overwrite).")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target}: there is no folder {target.parent}.")
    return target


@contextmanager
def whole_file(path: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which takes the place of `path` once it is complete."""
    target = refuse_overwrite(path, overwrite)
    scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def finite_or_none(value: Any) -> Any:
    """For JSON, which has no infinity."""
    if isinstance(value, tuple | list):
        return [finite_or_none(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(document: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Strict JSON, which has no NaN."""
    with whole_file(path, overwrite=overwrite) as scratch:
        scratch.write_text(json.dumps(document, indent=1, allow_nan=False) + "\n", encoding="utf-8")
