"""File formats, recognised by content. To add one, write a function that returns a `Layout`, and list it here."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mpirift.errors import InputError
from mpirift.files import is_hdf5, open_hdf5
from mpirift.io.formats.columns import open_columns
from mpirift.io.formats.layout import Layout
from mpirift.io.formats.ldc import open_radler, open_sangria
from mpirift.io.formats.lisa_rift import open_cache, open_frame
from mpirift.io.formats.mojito import open_mojito

#: Each function takes the path and the open file, and returns None unless the file is of its kind.
HDF5_FORMATS = {
    "Radler": open_radler,
    "Sangria, Spritz": open_sangria,
    "Mojito L1": open_mojito,
    "a LISA-RIFT frame": open_frame,
}
#: The same for other files, given the path alone. `open_columns` takes whatever is left, or refuses it.
OTHER_FORMATS = (open_cache, open_columns)


@contextmanager
def open_layout(path: Path) -> Iterator[Layout]:
    """Open a data file of any known format, or raise InputError."""
    if not is_hdf5(path):
        yield next(filter(None, (recognise(path) for recognise in OTHER_FORMATS)))
        return
    with open_hdf5(path) as file:
        layout = next(filter(None, (recognise(path, file) for recognise in HDF5_FORMATS.values())), None)
        if layout is None:
            raise InputError(
                f"{path}: unknown layout, with {', '.join(list(file)[:8]) or 'nothing'} at the top; "
                f"expected one of {', '.join(HDF5_FORMATS)}"
            )
        yield layout
