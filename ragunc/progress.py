"""Progress bars with the time left: live on a terminal, a line now and then in a job's log."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(label: str, unit: str, total: int | None = None, items: Iterable[Any] | None = None) -> tqdm:
    pause = 0.5 if sys.stderr.isatty() else 30
    # No smoothing: work is sorted by length, so the recent rate says less about the rest than the mean does.
    return tqdm(items, label, total, unit=f" {unit}", leave=False, delay=pause, mininterval=pause, smoothing=0)
