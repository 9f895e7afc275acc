"""Where weights go, and whether they fit there."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil
import torch

from ragunc.errors import UserError

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def pick_device(device: str) -> str:
    """`auto` becomes `cuda` (every visible GPU) or `cpu`; a GPU that is asked for must exist."""
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if device != "cpu" and int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise UserError(f"device={device}, but torch sees {torch.cuda.device_count()} GPUs here: use device=auto.")
    return device


def memory_bytes(device: str) -> int:
    if device == "cpu":
        return min([psutil.virtual_memory().total, *_cgroup_limits()])
    cards = range(torch.cuda.device_count()) if device == "cuda" else [int(device.partition(":")[2])]
    return sum(torch.cuda.get_device_properties(card).total_memory for card in cards)


def _cgroup_limits() -> Iterator[int]:
    """Of this process's cgroup and all above it: SLURM limits a job, whose tasks run some levels further down."""
    try:
        memberships = _OWN_CGROUPS.read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, own = membership.split(":", 2)
        if not controllers:  # Version 2.
            mount, name = _CGROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = _CGROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(own.lstrip("/"))
        for level in (group, *group.parents):
            # A container may see its own cgroup at the top and none of the path, and no limit is spelt "max".
            with suppress(OSError, ValueError):
                yield int((mount / level / name).read_text())
