"""One progress bar for all long work."""

from collections.abc import Iterable
from typing import Any


def progress_bar(
    iterable: Iterable[Any] | None = None, *, description: str, total: int | None = None, show: bool = True
) -> Any:
    """A tqdm bar on standard error that appears only once the work has taken two seconds."""
    from tqdm import tqdm

    return tqdm(
        iterable, desc=description, total=total, disable=not show, delay=2, mininterval=0.5, leave=False
    )
