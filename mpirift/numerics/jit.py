"""Compile functions with numba, and let one process compile for the others.

A kernel is cached by numba (`cache=True`), in a folder that `KernelCache` provides. numba watches only the file that
defines a kernel, so the folder is named for a hash of all the sources whose functions and constants it could contain.
"""

import atexit
import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, NamedTuple, cast

import numba
import numpy as np
from numba.core import event

from mpirift.numerics import complex_product  # noqa: F401  (It registers itself with numba.)
from mpirift.numerics.kernel_cache import KernelCache

_OPTIONS: dict[str, Any] = {
    # Sums may be reordered, which lets them vectorise; infinities and NaN keep their meaning.
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    # A call that is not inlined goes to whichever copy of its callee the process met first, and copies may order their
    # sums differently. The last digits, and so the samples, would then depend on what was compiled and what loaded.
    "forceinline": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_IMPORT = re.compile(r"^(?:from (\S+) )?import (\([^)]*\)|.*)", re.MULTILINE)

_kernels: dict[tuple[str, str], Any] = {}  # By module and name.
_n_packed = 0  # How many compilations the archive already holds.
_may_save = True


def kernel[Function: Callable](function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code for later runs."""
    folder = _cache().folder(function.__module__, _source_key(function.__module__))
    # numba reads this setting as it decorates, so the user's own functions keep their own cache.
    config: Any = numba.config
    users_folder, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        dispatcher = numba.njit(cache=folder is not None, **_OPTIONS)(function)
    finally:
        config.CACHE_DIR = users_folder
    if not config.DISABLE_JIT:
        _kernels[function.__module__, function.__qualname__] = dispatcher
    return cast(Function, dispatcher)


def helper[Function: Callable](function: Function) -> Function:
    """Compile `function` into the kernels that call it. Python cannot call it."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


def export_kernels() -> bytes:
    """Return the archive of all cached kernels, for `import_kernels`. Save it too, if it has new ones."""
    global _n_packed
    n_compiled = sum(dispatcher.stats.cache_misses.total() for dispatcher in _kernels.values())
    if n_compiled != _n_packed:
        _n_packed = n_compiled
        _cache().pack()
        if _may_save:
            _cache().save()
    return _cache().archive


def import_kernels(archive: bytes) -> None:
    """Add another process's kernels to this one's cache."""
    _cache().unpack(archive)


def never_save_kernels() -> None:
    """Keep this process from writing the shared archive."""
    global _may_save
    _may_save = False


class KernelSignature(NamedTuple):
    """A kernel, and the numba types of the arguments that it was called with."""

    module: str
    name: str
    argument_types: tuple

    def compile(self) -> None:
        """Compile it in this process, unless it is cached."""
        import_module(self.module)
        _kernels[self.module, self.name].compile(self.argument_types)


class NotCached(BaseException):
    """A kernel would have had to be compiled. This is no Exception, so that a task's own handlers let it pass."""

    def __init__(self, signature: KernelSignature) -> None:
        self.signature = signature


@contextmanager
def without_compiling(unless: KernelSignature | None = None) -> Iterator[None]:
    """Make a call of a kernel that is not cached raise NotCached. If that kernel is `unless`, lift the ban instead."""
    with event.install_listener("numba:compile", _CompileBan(unless)):
        yield


class _CompileBan(event.Listener):
    def __init__(self, unless: KernelSignature | None) -> None:
        self._unless, self._is_lifted = unless, False

    def on_start(self, event: Any) -> None:
        function = event.data["dispatcher"].py_func
        signature = KernelSignature(function.__module__, function.__qualname__, tuple(event.data["args"]))
        self._is_lifted |= signature == self._unless
        if not self._is_lifted and (signature.module, signature.name) in _kernels:
            raise NotCached(signature)

    def on_end(self, event: Any) -> None:
        pass


@cache
def _cache() -> KernelCache:
    kernel_cache, owner = KernelCache(), os.getpid()
    atexit.register(lambda: os.getpid() == owner and export_kernels())  # This runs before the folder is removed.
    return kernel_cache


@cache
def _source_key(name: str) -> str:
    """Return a hash of the compiler's set-up, a module, and all of its package that it imports, directly or not."""
    modules = [name]
    for module in modules:  # The list grows as it is read.
        modules += sorted(_imports(module) - set(modules))
    switches = [getattr(numba.config, switch) for switch in ("BOUNDSCHECK", "OPT", "DEBUGINFO_DEFAULT")]
    text = "\n".join([repr((numba.__version__, np.__version__, switches)), *map(_source, modules)])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def _source(name: str) -> str:
    path = getattr(sys.modules[name], "__file__", None)
    return Path(path).read_text(encoding="utf-8") if path else ""


@cache
def _imports(name: str) -> set[str]:
    """Return the modules of its own package that a module imports at its top level."""
    candidates = set()
    for origin, names in _IMPORT.findall(_source(name)):
        parent = resolve_name(origin, sys.modules[name].__package__ or name)
        candidates |= {parent, *(f"{parent}.{word}".lstrip(".") for word in re.findall(r"[\w.]+", names))}
    return {other for other in candidates if other in sys.modules and other.split(".")[0] == name.split(".")[0]}
