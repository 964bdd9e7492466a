"""The one set of numba options that every compiled function shares."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)

# Sums may be reordered, which lets them vectorise; infinities and NaN keep their meaning.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code on disk."""
    return cast(Function, numba.njit(cache=True, fastmath=_FAST_MATH, error_model="numpy")(function))


def helper(function: Function) -> Function:
    """Compile `function` into the kernels that call it. Python cannot call it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(fastmath=_FAST_MATH, error_model="numpy", **options)(function))
