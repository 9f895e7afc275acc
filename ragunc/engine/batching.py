"""Batches by token budget, halved when memory runs out."""

import gc
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ragunc.errors import UserError

log = logging.getLogger(__name__)
Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher:
    """Remembers the budget that last fitted, so that running out of memory is paid for once."""

    def __init__(self, token_budget: int, max_padding: float = 0.25, free: Callable[[], bool] = bool) -> None:
        """`free` lets go of memory that is only a speed-up, and says whether there was any."""
        self.free = free
        self.token_budget = token_budget
        self.max_padding = max_padding

    def run(
        self,
        items: Iterable[Item],
        compute: Callable[[list[Item]], Result],
        length: Callable[[Item], int],
        rows: Callable[[Item], int] = lambda _: 1,
        charge: Callable[[Item], int] | None = None,
    ) -> Iterator[Result]:
        """`compute` of each batch. The longest items go first, so that a lack of memory shows at once.

        `charge` is the tokens that an item takes from the budget, where that is not its length.
        """
        charge = charge or length
        waiting = sorted(((max(charge(item), 1), rows(item), item) for item in items), key=lambda entry: -entry[0])
        start = 0
        while start < len(waiting):
            width, height, end = waiting[start][0], waiting[start][1], start + 1
            while end < len(waiting) and self._fits(width, height + waiting[end][1], waiting[end][0]):
                height += waiting[end][1]
                end += 1
            try:
                result = compute([item for _, _, item in waiting[start:end]])
            except (RuntimeError, MemoryError) as error:
                if not _is_out_of_memory(error):
                    raise
                if not self.free() and end - start == 1:
                    raise UserError(
                        f"Out of memory on a single input of {length(waiting[start][2])} tokens: lower "
                        "model.max_length, set model.quantization=4bit, or use a machine with more memory."
                    ) from error
                self.token_budget = max(width * height // 2, 1)
                log.warning("Out of memory: going on with batches of %d tokens.", self.token_budget)
            else:
                yield result
                start = end
                continue
            # Only here, past the except block, has the traceback let go of the failed batch's tensors.
            gc.collect()

    def _fits(self, width: int, height: int, shortest: int) -> bool:
        return width * height <= self.token_budget and width - shortest <= max(8, self.max_padding * width)


def _is_out_of_memory(error: BaseException) -> bool:
    # By message, since torch reports a failed CPU allocation as a plain RuntimeError.
    signs = ("out of memory", "can't allocate memory", "alloc_failed")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)
