"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, cache on disk, and run without the GIL.

    Kernels fill arrays that their caller allocates. That lets them do without Numba's reference counting, whose
    atomic operations would otherwise cost more than a move of a small world.
    """
    return numba.njit(cache=True, nogil=True, error_model="numpy", forceinline=True, _nrt=False)(function)
