"""The cache of compiled kernels is used when it can be, and is never stale."""

import importlib
import re
import sys

import numpy as np
import pytest

from mpirift.numerics import kernel_cache
from mpirift.numerics.jit import kernel

SOURCES = {
    "cached_constants": "import numpy as np\nOFFSET = 1.0\nTABLE = np.array([10.0])\nUNUSED = 5\n",
    "cached_helpers": (
        "from mpirift.numerics.jit import helper\nfrom cached_constants import OFFSET\n"
        "@helper\ndef shifted(x, by=0.0):\n    return 2 * x + OFFSET + by\n"
    ),
    "cached_kernels": (
        "import cached_constants\nfrom cached_helpers import shifted\nfrom mpirift.numerics.jit import kernel\n"
        "@kernel\ndef total(x):\n    return shifted(x) + cached_constants.TABLE[0]\n"
    ),
}


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Returns the kernel's value and whether it was compiled, as a new process would with one edit to the sources."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)

    def call(old="", new="", sent=()):
        monkeypatch.setattr(kernel_cache, "entries", dict(sent))
        for name, source in SOURCES.items():
            (tmp_path / f"{name}.py").write_text(source.replace(old, new))
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        total = importlib.import_module("cached_kernels").total
        return total(3.0), bool(total.stats.cache_misses)

    return call


def test_an_edit_recompiles_exactly_when_the_kernel_depends_on_it(call):
    assert call() == (17, True)
    assert call("UNUSED = 5", "\n\nUNUSED = 6") == (17, False)
    assert call("2 * x", "3 * x") == (20, True)
    assert call("by=0.0", "by=5.0") == (22, True)
    assert call("OFFSET = 1.0", "OFFSET = 2.0") == (18, True)
    assert call("[10.0]", "[20.0]") == (27, True)
    assert call() == (17, False)


def test_a_garbage_cache_is_compiled_over(call):
    call()
    (path,) = kernel_cache.folder().iterdir()
    path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    assert call() == (17, True)
    assert call() == (17, False)


def test_with_no_usable_folder_one_process_compiles_for_the_others(call, tmp_path):
    (tmp_path / "cache").write_text("a file, so no folder can be made")
    with pytest.raises(kernel_cache.NotCached), kernel_cache.without_compiling():
        call()
    assert call() == (17, True)
    assert call(sent=kernel_cache.entries) == (17, False)


def test_a_kernel_runs_only_its_own_copies_of_what_it_calls(tmp_path, monkeypatch):
    """Shared copies would make its last digits depend on which kernels were compiled, and which loaded."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kernel_cache, "entries", {})
    smallest = kernel(lambda values: np.sort(values)[0])  # A sort is too long to be inlined.
    assert smallest(np.array([3.0, 1.0, 2.0])) == 1
    linkages = re.findall(r"^define (internal|linkonce_odr|weak)\b.*@_ZN", *smallest.inspect_llvm().values(), re.M)
    assert set(linkages) == {"internal"}
