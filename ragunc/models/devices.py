"""Where weights go, and whether they fit there."""

from pathlib import Path

import psutil
import torch

from ragunc.errors import UserError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def pick_device(device: str) -> str:
    """`auto` becomes `cuda` (every visible GPU) or `cpu`; a GPU that is asked for must exist."""
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if device != "cpu" and int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise UserError(f"device={device}, but torch sees {torch.cuda.device_count()} GPUs here: use device=auto.")
    return device


def memory_bytes(device: str) -> int:
    if device == "cpu":
        limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
        return min(psutil.virtual_memory().total, int(limit) if limit.isdigit() else 2**63)
    cards = range(torch.cuda.device_count()) if device == "cuda" else [int(device.partition(":")[2])]
    return sum(torch.cuda.get_device_properties(card).total_memory for card in cards)
