"""How much more memory this process may take, from the kernel's own accounts."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

#: By the file system's type, a control group's files of its limit and its usage, and the prefix in its memory.stat.
_CGROUP_FILES = {
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}


class FreeMemory(NamedTuple):
    """The bytes that are left under one limit, and words that name it."""

    n_bytes: int
    where: str


def free_memory(proc: Path = Path("/proc")) -> FreeMemory:
    """Return the least that the machine, the job's control groups and the process's ulimits leave."""
    least = min(_on_machine(proc), *_under_ulimits(proc), *_in_control_groups(proc), key=lambda free: free.n_bytes)
    return least._replace(n_bytes=max(least.n_bytes, 0))


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").splitlines()
    except OSError:
        return []


def _sizes(path: Path) -> dict[str, int]:
    """Return in bytes the entries of a file whose lines are `name 123` or `name: 123 kB`."""
    rows = (line.replace(":", " ").split() for line in _lines(path))
    return {row[0]: int(row[1]) * (1024 if row[2:] == ["kB"] else 1) for row in rows if row[1:] and row[1].isdecimal()}


def _on_machine(proc: Path) -> FreeMemory:
    """Without Linux's estimate of the available memory, count all the physical memory."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return FreeMemory(_sizes(proc / "meminfo").get("MemAvailable", physical), "on this machine")


def _under_ulimits(proc: Path) -> Iterator[FreeMemory]:
    used = _sizes(proc / "self/status")
    for kind, usage, option in ((resource.RLIMIT_AS, "VmSize", "-v"), (resource.RLIMIT_DATA, "VmData", "-d")):
        limit = resource.getrlimit(kind)[0]
        yield FreeMemory(
            2**63 if limit == resource.RLIM_INFINITY else limit - used.get(usage, 0), f"under ulimit {option}"
        )


def _in_control_groups(proc: Path) -> Iterator[FreeMemory]:
    """Yield what each limited group leaves. Cached files count as free, since the kernel drops them on demand."""
    for kind, folder in _control_groups(proc):
        limit_file, usage_file, prefix = _CGROUP_FILES[kind]
        with suppress(OSError, ValueError):  # A group with no limit has no such file, or the word "max" in it.
            limit, usage = (int((folder / name).read_text()) for name in (limit_file, usage_file))
            sizes = _sizes(folder / "memory.stat")
            cached = sum(sizes.get(prefix + name, 0) for name in ("active_file", "inactive_file"))
            yield FreeMemory(limit - usage + cached, "under the job's memory limit (cgroup)")


def _control_groups(proc: Path) -> Iterator[tuple[str, Path]]:
    """Yield the type and folder of the process's memory groups, and of their parents, where Slurm sets its limit."""
    groups = {}
    for line in _lines(proc / "self/cgroup"):
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in _lines(proc / "self/mountinfo"):
        mount, _, file_system = line.partition(" - ")
        (root, mount_point), kind = mount.split()[3:5], file_system.partition(" ")[0]
        if kind in groups and groups[kind].is_relative_to(root):
            inside = groups[kind].relative_to(root)
            yield from ((kind, Path(mount_point, part)) for part in (inside, *inside.parents))
