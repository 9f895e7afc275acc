"""Progress bars with the time left: live on a terminal, a line now and then in a job's log."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(label: str, unit: str, total: int | None = None, items: Iterable[Any] | None = None) -> tqdm:
    pause = 0.5 if sys.stderr.isatty() else 30
    # No smoothing: work is sorted by length, so the recent rate says less about the rest than the mean does.
    return tqdm(items, label, total, unit=f" {unit}", leave=False, delay=pause, mininterval=pause, smoothing=0)


def share_done(label: str, total: int) -> tqdm:
    """For work weighed in units that mean nothing to a reader."""
    bar = progress(label, "", total)
    bar.bar_format = "{l_bar}{bar}| [{elapsed}<{remaining}]"
    return bar
