import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ragunc.engine.batching import Batcher
from ragunc.errors import UserError


@given(st.lists(st.integers(1, 300), max_size=60), st.integers(1, 1000))
def test_batches_hold_every_item_once_longest_first_within_the_budget(lengths, budget):
    batches = list(Batcher(budget).run(lengths, list, length=int))
    assert [length for batch in batches for length in batch] == sorted(lengths, reverse=True)
    assert all(len(batch) == 1 or len(batch) * batch[0] <= budget for batch in batches)


def test_running_out_of_memory_halves_the_batch_for_good():
    sizes = []

    def compute(batch):
        sizes.append(len(batch))
        if len(batch) > 4:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")
        return batch

    assert list(Batcher(160).run([10] * 16, compute, length=int)) == [[10] * 4] * 4
    assert sizes == [16, 8, 4, 4, 4, 4]


def test_one_item_that_does_not_fit_names_the_remedy():
    with pytest.raises(UserError, match=r"model\.max_length"):
        list(Batcher(100).run([10, 10], lambda _: torch.empty(2**60, dtype=torch.uint8), length=int))


def test_other_errors_pass_through():
    with pytest.raises(RuntimeError, match="size"):
        list(Batcher(100).run([10, 10], lambda _: torch.zeros(2) + torch.zeros(3), length=int))


def test_spare_memory_is_freed_before_giving_up():
    spare = ["keys and values"]

    def compute(batch):
        if spare:
            raise MemoryError
        return batch

    assert list(Batcher(100, free=lambda: bool(spare and spare.pop())).run([10], compute, length=int)) == [[10]]
