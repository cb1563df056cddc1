"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. A node's callbacks go on while a kernel runs."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
