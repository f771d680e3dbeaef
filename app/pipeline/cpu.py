"""How many cores this process may really use."""

import os
from contextlib import suppress
from pathlib import Path

_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
"""Of cgroups v2, and of v1."""


def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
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
