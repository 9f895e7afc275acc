"""How well one question's retrieved passages cover its gold ones. NaN where it has none, so that means skip it."""

import math
from collections.abc import Collection, Sequence

from ragunc.metrics.inputs import positive_integer


def recall_at_k(retrieved: Sequence[str], gold: Collection[str], k: int) -> float:
    """The share of the gold ids among the first k. An id that repeats, as for chunks of one passage, counts once."""
    found = set(retrieved[: positive_integer("k", k)]) & set(gold)
    return len(found) / len(set(gold)) if gold else math.nan


def mrr_at_k(retrieved: Sequence[str], gold: Collection[str], k: int) -> float:
    """One over the rank of the first gold id, or 0 if none is among the first k."""
    ranks = [rank for rank, found in enumerate(retrieved[: positive_integer("k", k)], 1) if found in gold]
    return 1 / min(ranks, default=math.inf) if gold else math.nan
