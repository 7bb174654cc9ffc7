"""Work on millions of events in blocks that fit the cache, on several cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

BLOCK = 2**17  # a megabyte of doubles
WORTH_THREADS = 8  # blocks; fewer take about as long as starting the threads
MOST_THREADS = 2  # the work waits on memory, and may itself run in one of many processes

T = TypeVar("T")


def in_blocks(function: Callable[[slice], T], size: int) -> list[T]:
    """The function's result for each run of `size` rows. The runs are the same on any machine, and so are sums."""
    blocks = [slice(start, min(start + BLOCK, size)) for start in range(0, size, BLOCK)]
    if len(blocks) < WORTH_THREADS:
        return list(map(function, blocks))
    with ThreadPoolExecutor(MOST_THREADS) as pool:
        return list(pool.map(function, blocks))
