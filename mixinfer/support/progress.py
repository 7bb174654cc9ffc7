"""One progress bar for all long work."""

from collections.abc import Iterable
from typing import Any


def progress_bar(
    iterable: Iterable[Any] | None = None, *, description: str, total: int | None = None, show: bool = True
) -> Any:
    """A tqdm bar on standard error that appears only once the work has taken two seconds."""
    from tqdm import tqdm

    hidden = {} if show else {"disable": True}  # left out otherwise, so that TQDM_DISABLE=1 works
    return tqdm(iterable, desc=description, total=total, delay=2, mininterval=0.5, leave=False, **hidden)
