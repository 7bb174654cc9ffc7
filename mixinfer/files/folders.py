"""Writing a folder so that a failure leaves the earlier one whole."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mixinfer.support.saving import PathLike, refuse_overwrite


def refuse_folder(path: PathLike, overwrite: bool) -> Path:
    """The folder's full path, if it may be written. An empty one holds nothing to lose."""
    folder = Path(path).resolve()
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{path} is a file. Choose another name for the folder.")
    if Path.cwd().is_relative_to(folder):
        raise ValueError(f"{path} holds the working folder, so it cannot be replaced. Name a new folder.")
    refuse_overwrite(path, overwrite or not (folder.exists() and any(folder.iterdir())))
    return folder


@contextmanager
def whole_folder(path: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch folder, which takes the place of `path` once it is complete."""
    folder = refuse_folder(path, overwrite)
    scratch, earlier = (
        folder.with_name(f"{folder.name}.{stage}-{uuid.uuid4().hex[:8]}") for stage in ("unfinished", "earlier")
    )
    try:
        scratch.mkdir()
        yield scratch
        if refuse_folder(path, overwrite).exists():
            folder.rename(earlier)
        scratch.rename(folder)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}. Nothing was replaced") from None
    finally:
        if earlier.exists() and not folder.exists():
            earlier.rename(folder)
        shutil.rmtree(scratch, ignore_errors=True)
    shutil.rmtree(earlier, ignore_errors=True)
