"""File formats, recognised by content. To add one, write a function that returns a `Layout` and list it here."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mpirift.data.files import is_hdf5, open_hdf5
from mpirift.data.formats.columns import open_columns
from mpirift.data.formats.layout import Layout
from mpirift.data.formats.ldc import open_radler, open_sangria
from mpirift.data.formats.lisa_rift import open_cache, open_frame
from mpirift.data.formats.mojito import open_mojito
from mpirift.errors import InputError

#: Each takes the path and the open file, and returns None unless the file is of its kind.
HDF5_FORMATS = (open_radler, open_sangria, open_mojito, open_frame)


@contextmanager
def open_layout(path: Path) -> Iterator[Layout]:
    """Open a data file of any known format, or raise InputError."""
    if not is_hdf5(path):
        yield open_cache(path) or open_columns(path)
        return
    with open_hdf5(path) as file:
        layout = next(filter(None, (recognise(path, file) for recognise in HDF5_FORMATS)), None)
        if layout is None:
            raise InputError(
                f"{path}: unknown layout, with {', '.join(list(file)[:8]) or 'nothing'} at the top; "
                "expected Radler, Sangria, Spritz, Mojito L1 or a LISA-RIFT frame"
            )
        yield layout
