"""Keeping NumPy to one thread: faster for small matrices, and sums then round alike on any number of cores."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    """Finding the libraries takes longer than a small fit."""
    import scipy.linalg  # noqa: F401  # brings a BLAS of its own, which must be loaded to be found

    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    return _controller().limit(limits=1, user_api="blas")
