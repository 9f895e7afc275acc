"""Searches that any job has made, kept as rows, so that another `top_k` needs neither the index nor the encoder."""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ragunc.engine.cache import Shard
from ragunc.files import digest
from ragunc.retrieval.ranking import Candidate, settled_rows
from ragunc.retrieval.store import PassageStore

Search = Callable[[Sequence[str], int], list[list[Candidate]]]


class Ranking(NamedTuple):
    rows: list[int]
    """Best first, as far as a deeper search could not change the order."""
    complete: bool
    """Whether no other passage matches."""


class Searches:
    def __init__(self, shard: Shard, store: PassageStore) -> None:
        self._shard = shard
        self._numbering = store.folder.numbering

    def rankings(self, queries: Sequence[str], depth: int, search: Search) -> list[Ranking]:
        """Kept by depth too, since an approximate index's deeper search need not begin with its shallower one."""
        keys = {query: digest([self._numbering, query, depth]) for query in queries}
        self._shard.refresh()
        if new := [query for query, key in keys.items() if key not in self._shard]:
            found = zip(new, search(new, depth), strict=True)
            self._shard.write({keys[query]: json.dumps(_ranking(candidates, depth)) for query, candidates in found})
        kept = self._shard.read(keys.values())
        return [Ranking(*json.loads(kept[keys[query]])) for query in queries]


def _ranking(candidates: list[Candidate], depth: int) -> Ranking:
    complete = len(candidates) < depth
    return Ranking(list(settled_rows(candidates, complete=complete)), complete)
