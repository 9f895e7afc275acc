"""What a node runs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ragunc.progress import log_to_screen


@dataclass(frozen=True)
class Job:
    calls: Sequence[Callable[[], Any]]
    offline: bool

    def __call__(self) -> list[Any]:
        log_to_screen()
        if self.offline:
            os.environ["HF_HUB_OFFLINE"] = "1"
        return [call() for call in self.calls]

    def checkpoint(self) -> Any:
        """Has submitit requeue a job that runs out of time. Nothing needs saving: replies are cached as they come."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)
