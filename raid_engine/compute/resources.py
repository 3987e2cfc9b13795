"""The cores and memory that this process may use, within any container's limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil


def count_usable_cores(root: Path = Path("/")) -> int:
    """Return the cores of the affinity mask, or the cgroup's CPU quota rounded up if smaller."""
    counts = [os.process_cpu_count() or 1]
    for directory in _iter_cgroup_directories(root, "cpu"):
        quota = _read_integers(directory, "cpu.max") or _read_integers(
            directory, "cpu.cfs_quota_us", "cpu.cfs_period_us"
        )
        if quota and quota[0] > 0:
            counts.append(math.ceil(quota[0] / quota[1]))
    return min(counts)


def get_memory_limit(root: Path = Path("/")) -> int:
    """Return the smallest of the physical memory, the cgroup limits and the rlimits, in bytes."""
    limits = [psutil.virtual_memory().total]
    for directory in _iter_cgroup_directories(root, "memory"):
        limits += _read_integers(directory, "memory.max")
        limits += _read_integers(directory, "memory.limit_in_bytes")
    if psutil.LINUX:
        resources = psutil.RLIMIT_AS, psutil.RLIMIT_DATA
        limits += [psutil.Process().rlimit(resource)[0] for resource in resources]
    return min(limit for limit in limits if limit > 0)


def _iter_cgroup_directories(root: Path, controller: str) -> Iterator[Path]:
    """Yield the directories of this process's cgroup and its ancestors, in versions 1 and 2.

    In a container, the mount point is itself the process's cgroup and the others do not exist.
    """
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount_point = root / "sys/fs/cgroup" / (controller if controllers else "")
                cgroup = Path(name.lstrip("/"))
                yield from (mount_point / path for path in (cgroup, *cgroup.parents))


def _read_integers(directory: Path, *names: str) -> list[int]:
    """Return the integers in these files; none if a file is absent or says "max" (no limit)."""
    try:
        return [int(word) for name in names for word in (directory / name).read_text().split()]
    except OSError, ValueError:
        return []
