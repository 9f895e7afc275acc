"""Progress bars with the time left: live on a terminal, a line now and then in a job's log."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


class _Screen(logging.Handler):
    """Writes above any live bar, and to whatever `sys.stderr` is by then."""

    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


def log_to_screen() -> None:
    logger = logging.getLogger("ragunc")
    if not logger.handlers:
        logger.addHandler(_Screen())
        logger.setLevel(logging.INFO)
        logger.propagate = False


def progress(label: str, unit: str, total: int | None = None, items: Iterable[Any] | None = None) -> tqdm:
    live = sys.stderr.isatty()
    pause = 0.5 if live else 30
    return tqdm(
        items,
        label,
        total,
        unit=f" {unit}",
        leave=False,
        delay=pause,
        mininterval=pause,
        maxinterval=2 * pause,
        position=None if live else 0,  # Stacking bars takes escape codes, which would litter a log.
        smoothing=0,  # Work is sorted by length, so the recent rate says less about the rest than the mean does.
    )


def share_done(label: str, total: int) -> tqdm:
    """For work weighed in units that mean nothing to a reader."""
    bar = progress(label, "", total)
    bar.bar_format = "{l_bar}{bar}| [{elapsed}<{remaining}]"
    return bar
