"""Bayesian inference of massive black hole binaries in LISA data by the RIFT algorithm."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

#: The interface for notebooks, and the module of each name. None is imported before it is used.
_HOMES = {
    "analyse": "api",
    "reweight": "api",
    "rank_hosts": "pipeline.hosts",
    "Likelihood": "api",
    "Block": "pipeline.block",
    "Draw": "pipeline.block",
    "load_result": "io.result",
    "Result": "io.result",
    "InputError": "errors",
    "WaveformError": "errors",
    "Stopped": "runtime.status",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mpirift' has no attribute {name!r}")
    return getattr(import_module(f"mpirift.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
