"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile on first use and cache on disk. A node's callbacks go on while a kernel runs."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def summing_kernel[F: Callable[..., Any]](function: F) -> F:
    """A kernel whose sums may be taken in any order, and so in vector registers."""
    options = {"cache": True, "nogil": True, "fastmath": {"reassoc", "contract"}}
    return cast(F, numba.njit(error_model="numpy", **options)(function))


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Instructions that are written out, for kernels to call without the first argument."""
    return cast(Callable[..., Any], numba.extending.intrinsic(function))
