"""The retriever that searches a corpus, whichever index scores it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from ragunc.data.config import ChunkConfig
from ragunc.data.corpora import Corpus
from ragunc.data.records import Passage, Question
from ragunc.engine.backend import Answered
from ragunc.engine.cache import Shard
from ragunc.engine.replies import Hits
from ragunc.engine.requests import Retrieve
from ragunc.files import digest, slug
from ragunc.retrieval.folders import IndexFolder
from ragunc.retrieval.latest import Latest
from ragunc.retrieval.ranking import Candidate
from ragunc.retrieval.retriever import BATCH_SIZE
from ragunc.retrieval.searches import Searches
from ragunc.retrieval.store import PassageStore

VERSION = 1
"""Raised when a fix to chunking, storing or ranking passages changes the hits."""
_FIRST_DEPTH = 100
"""The same for every k: they share one search, and an approximate index finds other candidates when asked for more."""


class Index(Protocol):
    def search(self, queries: Sequence[str], depth: int) -> list[list[Candidate]]:
        """For each query its `depth` best passages, in any order; fewer only if no more match."""


class Method(Protocol):
    """A way to score passages. Making one is cheap; `open` builds or loads its index."""

    @property
    def identity(self) -> dict[str, Any]: ...

    def is_built(self, store: PassageStore) -> bool:
        """Whether `open` is known to have nothing to build."""

    def open(self, store: PassageStore) -> Index: ...


_loaded: Latest[Index] = Latest()


class SearchRetriever:
    def __init__(
        self,
        name: str,
        method: Method,
        corpus: Corpus,
        chunk: ChunkConfig,
        cache_dir: Path,
        *,
        drop_duplicates: bool = False,
        url: str | None = None,
    ) -> None:
        """`url` is the server that holds the index, if one does. Like a path, it is no part of the identity."""
        self.name = name
        self._method = method
        self._corpus = corpus
        self._chunk = chunk
        self._cache_dir = cache_dir
        self._drop_duplicates = drop_duplicates
        self._url = url
        passages = {"version": VERSION, "corpus": corpus.identity, "chunk": chunk.model_dump() if chunk.size else None}
        self._folder = IndexFolder(cache_dir / "indexes", "passages", passages)
        self.identity = {**passages, "method": method.identity, "drop_duplicates": drop_duplicates}

    def request(self, query: str, k: int, question_id: str) -> Retrieve:
        return Retrieve(query, k)

    def check(self, questions: Sequence[Question]) -> None:
        """Any question can be searched for."""

    def is_prepared(self) -> bool:
        return self._folder.is_whole() and self._method.is_built(self._store)

    def prepare(self) -> None:
        self._index()

    def answer(self, requests: Sequence[Retrieve]) -> Iterator[Answered]:
        for start in range(0, len(requests), BATCH_SIZE):
            yield self._answer(requests[start : start + BATCH_SIZE])

    def _answer(self, waiting: Sequence[Retrieve]) -> Answered:
        answered: Answered = []
        depth = _FIRST_DEPTH
        while waiting:
            found = self._searches.rankings([request.query for request in waiting], depth, self._search)
            unsettled = []
            for request, (rows, complete) in zip(waiting, found, strict=True):
                passages = self._first(request.k, (self._store[row] for row in rows))
                if complete or len(passages) == request.k:
                    answered.append((request, Hits(passages=passages)))
                else:
                    unsettled.append(request)
            waiting, depth = unsettled, depth * 4
        return answered

    def _first(self, k: int, ranked: Iterator[Passage]) -> tuple[Passage, ...]:
        kept: list[Passage] = []
        texts: set[str] = set()
        while len(kept) < k and (passage := next(ranked, None)):
            if not (self._drop_duplicates and passage.text in texts):
                kept.append(passage)
                texts.add(passage.text)
        return tuple(kept)

    @cached_property
    def _store(self) -> PassageStore:
        return PassageStore(self._folder, self._corpus, self._chunk)

    @cached_property
    def _searches(self) -> Searches:
        # In the folder where the engine keeps this retriever's hits, so that deleting it forgets both.
        shard = Shard(self._cache_dir, f"{slug(self.name)}-{digest([self.identity])[:16]}", "search")
        return Searches(shard, self._store)

    def _search(self, queries: Sequence[str], depth: int) -> list[list[Candidate]]:
        return self._index().search(queries, min(depth, len(self._store)))

    def _index(self) -> Index:
        key = (self._folder.path, self._url, digest([self._method.identity, self._store.folder.numbering]))
        return _loaded.get(key, lambda: self._method.open(self._store))
