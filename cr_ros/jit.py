"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. A node's callbacks go on while a kernel runs."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def summing_kernel(function: F) -> F:
    """A kernel whose sums may be taken in any order, and so in vector registers."""
    options = {"cache": True, "nogil": True, "fastmath": {"reassoc", "contract"}}
    return cast(F, numba.njit(error_model="numpy", **options)(function))
