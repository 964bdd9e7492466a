"""The one set of numba options that every compiled function shares, and the key under which a kernel is cached.

numba's own cache watches only the file that defines a kernel, and so misses changes in the helpers and constants that
are compiled into it from other files. The key here follows every name that the kernel uses.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import numpy as np
from numba.core import caching, codegen, compiler, serialize
from numba.core.runtime import rtsys

from mpirift.numerics import kernel_cache

Function = TypeVar("Function", bound=Callable)

# Sums may be reordered, which lets them vectorise; infinities and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code on disk."""
    dispatcher: Any = numba.njit(pipeline_class=_Compiler, **_OPTIONS)(function)
    dispatcher._cache = _Cache(dispatcher)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile `function` into the kernels that call it. Python cannot call it."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(**options)(function))


class _Library(codegen.JITCodeLibrary):
    """A kernel's machine code, which calls only its own copies of other functions.

    numba copies a callee into each caller and optimises it again, then binds all callers to the first copy loaded.
    Copies order their sums differently, so the last digits, and with them the samples, would depend on the cache.
    """

    def _finalize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvmlite.binding.Linkage.linkonce_odr and function.name.startswith("_ZN"):
                function.linkage = "internal"
        super()._finalize_final_module()


class _Compiler(compiler.Compiler):
    def compile_extra(self, func: Callable) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)


class _Cache(caching.NullCache):
    """Stands in for a dispatcher's own cache."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        code = kernel_cache.load(self._name(sig))
        if code is None:
            return None
        # numba would now import its whole compiler. Finished machine code needs only the memory manager.
        rtsys.initialize(target_context)
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(code))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if not cres.library.has_dynamic_globals:  # Such code holds addresses in this process.
            kernel_cache.store(self._name(sig), serialize.dumps(cres._reduce()))

    def _name(self, signature: Any) -> str:
        arguments = getattr(signature, "args", signature)
        switches = [getattr(numba.config, name) for name in ("BOUNDSCHECK", "OPT", "DEBUGINFO_DEFAULT")]
        platform = (
            sys.version,
            numba.__version__,
            llvmlite.__version__,
            np.__version__,
            switches,
            self._dispatcher.targetctx.codegen().magic_tuple(),
        )
        code = (self._dispatcher, _Library._finalize_final_module.__code__)
        text = "\n".join([repr(platform), *map(str, arguments), *_describe(code, set())])
        return f"{self._dispatcher.__name__}-{hashlib.sha256(text.encode()).hexdigest()[:32]}"


def _describe(value: Any, seen: set[object]) -> Iterator[str]:
    """Yield text that changes whenever the machine code made from `value` could."""
    if hasattr(value, "py_func"):
        yield from _describe((sorted(value.targetoptions.items()), value.py_func), seen)
    elif isinstance(value, FunctionType):
        yield f"{value.__module__}.{value.__qualname__}"
        if value not in seen and not _is_library(value.__module__):
            seen.add(value)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            used = _look_up(_names(value.__code__), value.__globals__)
            yield from _describe((value.__code__, value.__defaults__, cells, used), seen)
    elif isinstance(value, CodeType):
        yield from _describe((value.co_code, value.co_names, value.co_varnames, value.co_consts), seen)
    elif isinstance(value, (tuple, list, set, frozenset)):
        yield f"{len(value)} {getattr(value, '_fields', '')}"
        for item in sorted(value, key=repr) if isinstance(value, (set, frozenset)) else value:
            yield from _describe(item, seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {value.strides} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, ModuleType):
        yield value.__name__
    else:
        yield f"{value!r} {getattr(value, '_fields', '')}"


def _names(code: CodeType) -> list[str]:
    """Return the global and attribute names in `code` and in the functions inside it."""
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)]
    return [*code.co_names, *inner]


def _look_up(names: list[str], namespace: dict[str, Any]) -> list[Any]:
    """Return what `names` stand for in `namespace`, and in the modules that they name."""
    values = [namespace[name] for name in names if name in namespace]
    modules = [value for value in values if isinstance(value, ModuleType) and not _is_library(value.__name__)]
    return values + [vars(module)[name] for module in modules for name in names if name in vars(module)]


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in ("numpy", "numba", "math", "cmath")
