"""How many cores this process may really use."""

import os
from contextlib import suppress
from pathlib import Path

_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
"""Of cgroups v2, and of v1."""
_MEMORY_FILES = ("memory.max", "memory/memory.limit_in_bytes")
_BASE_BYTES, _CORE_BYTES = 400 * 2**20, 150 * 2**20
"""The service with one very large file, and each ordinary image at work."""
_CGROUP = Path("/sys/fs/cgroup")


def usable_cores(cgroup: Path = _CGROUP) -> int:
    """A busy core holds an image, so a small container on a large host uses only some."""
    cores = cpu_quota(cgroup)
    for name in _MEMORY_FILES:
        with suppress(OSError, ValueError):
            cores = min(cores, (int((cgroup / name).read_text()) - _BASE_BYTES) // _CORE_BYTES)
    return max(1, cores)


def cpu_quota(cgroup: Path = _CGROUP) -> int:
    """The host's cores, or fewer under an affinity mask or a container's quota."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    for names in _QUOTA_FILES:
        # "No quota" is written as `max` or -1.
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            if quota > 0:
                return max(1, min(cores, quota // period))
    return cores
