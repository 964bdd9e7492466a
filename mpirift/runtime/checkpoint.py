"""The checkpoint's container. What it holds is set out in `mpirift.checkpoints`.

It is an HDF5 file whose user block holds one line: the format version and a checksum of the rest. A dict is a group,
an array a dataset, and a group's other leaves are JSON in its attribute `values`. HDF5 itself works only in memory, so
it takes no lock, never parses a damaged file, and cannot garble a full disk's error.
"""

import io
import json
import logging
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import h5py
import numpy as np

from mpirift.errors import InputError

#: Nested dicts with str keys, whose leaves are arrays, numbers, bools and strings.
Tree = dict[str, Any]

CHECKPOINT_FORMAT = 2
NEWEST, PREVIOUS = "checkpoint.h5", "checkpoint.previous.h5"

_USER_BLOCK = 512
_HEADER = re.compile(rb"mpirift checkpoint, format (\d+), crc32 (\w+)\n")


class Checkpoint(NamedTuple):
    """A file's format, the settings that must not change while the run goes on, and its state."""

    version: int
    identity: dict[str, str]
    state: Tree


def encode(identity: dict[str, str], state: Tree) -> memoryview:
    """Return the content of a checkpoint file."""
    stream = io.BytesIO()
    with h5py.File(stream, "w", userblock_size=_USER_BLOCK) as file:
        file.attrs["format_version"] = CHECKPOINT_FORMAT
        _write_tree(file, {"settings": identity, "state": state})
    content = stream.getbuffer()
    header = f"mpirift checkpoint, format {CHECKPOINT_FORMAT}, crc32 {zlib.crc32(content[_USER_BLOCK:]):08x}\n".encode()
    content[: len(header)] = header
    return content


def read_newest(folder: Path) -> tuple[Checkpoint | None, list[Path]]:
    """Return the folder's newest good checkpoint, or None, and the damaged files passed."""
    damaged: list[Path] = []
    for path in (folder / NEWEST, folder / PREVIOUS):
        try:
            content = path.read_bytes()
        except FileNotFoundError, NotADirectoryError:
            continue
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from error
        header = _HEADER.match(content)
        if header and int(header[1]) > CHECKPOINT_FORMAT:
            raise InputError(
                f"{path}: has checkpoint format {int(header[1])}, but this mpirift reads formats up to "
                f"{CHECKPOINT_FORMAT}. Use the newer version that wrote it, or choose another [run] output"
            )
        if header and header[2] == b"%08x" % zlib.crc32(memoryview(content)[_USER_BLOCK:]):
            with h5py.File(io.BytesIO(content)) as file:
                tree = _read_tree(file)
            return Checkpoint(int(header[1]), tree["settings"], tree["state"]), damaged
        logging.getLogger("mpirift").warning("%s is %s, and is not used", path, "damaged" if content else "empty")
        damaged.append(path)
    return None, damaged


def read_checkpoint(folder: Path) -> Checkpoint:
    """Return the checkpoint of the run in `folder`, which may be live, or raise InputError."""
    saved, damaged = read_newest(Path(folder))
    if saved is None:
        raise InputError(f"{damaged[0]}: is damaged" if damaged else f"{folder}: holds no {NEWEST}")
    return saved


def _write_tree(group: h5py.Group, tree: Tree) -> None:
    values = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            _write_tree(group.create_group(_name(key)), value)
        elif isinstance(value, np.ndarray):
            group[_name(key)] = value
        else:
            values[key] = value.item() if isinstance(value, np.generic) else value
    group.attrs["values"] = json.dumps(values)
    group.attrs["order"] = json.dumps(list(tree))


def _read_tree(group: h5py.Group) -> Tree:
    tree = json.loads(group.attrs["values"])
    order = json.loads(group.attrs["order"])
    for key in set(order) - set(tree):
        child = group[_name(key)]
        tree[key] = _read_tree(child) if isinstance(child, h5py.Group) else child[...]
    return {key: tree[key] for key in order}


def _name(key: str) -> str:
    """Return `key` as HDF5 allows it: with no slash, and neither empty nor a dot."""
    return quote(key, safe=" ").replace(".", "%2E") or "%"
