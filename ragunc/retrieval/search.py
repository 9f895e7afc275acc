"""The retriever that searches a corpus, whichever index scores it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from ragunc.data.config import ChunkConfig
from ragunc.data.corpora import Corpus
from ragunc.data.records import Passage, Question
from ragunc.engine.backend import Answered
from ragunc.engine.replies import Hits
from ragunc.engine.requests import Retrieve
from ragunc.files import digest
from ragunc.retrieval.folders import IndexFolder
from ragunc.retrieval.latest import Latest
from ragunc.retrieval.ranking import Candidate, settled_rows
from ragunc.retrieval.retriever import BATCH_SIZE
from ragunc.retrieval.store import PassageStore

VERSION = 1
"""Raised when a fix to chunking, storing or ranking passages changes the hits."""
_FIRST_DEPTH = 100
"""The same for every k, because an approximate index finds other candidates when it is asked for more."""


class Index(Protocol):
    def search(self, queries: Sequence[str], depth: int) -> list[list[Candidate]]:
        """For each query its `depth` best passages, in any order; fewer only if no more match."""


class Method(Protocol):
    """A way to score passages. Making one is cheap; `open` builds or loads its index."""

    @property
    def identity(self) -> dict[str, Any]: ...

    def folders(self, passages: IndexFolder) -> list[IndexFolder]:
        """Those that `open` needs."""

    def open(self, store: PassageStore) -> Index: ...


_loaded: Latest[tuple[PassageStore, Index]] = Latest()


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
        return all(folder.is_whole() for folder in (self._folder, *self._method.folders(self._folder)))

    def prepare(self) -> None:
        self._load()

    def answer(self, requests: Sequence[Retrieve]) -> Iterator[Answered]:
        for start in range(0, len(requests), BATCH_SIZE):
            yield self._answer(requests[start : start + BATCH_SIZE])

    def _answer(self, waiting: Sequence[Retrieve]) -> Answered:
        store, index = self._load()
        answered: Answered = []
        depth = _FIRST_DEPTH
        while waiting:
            found = index.search([request.query for request in waiting], min(depth, len(store)))
            unsettled = []
            for request, candidates in zip(waiting, found, strict=True):
                complete = len(candidates) < depth
                ranked = (store[row] for row in settled_rows(candidates, complete=complete))
                passages = self._first(request.k, ranked)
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

    def _load(self) -> tuple[PassageStore, Index]:
        def load() -> tuple[PassageStore, Index]:
            store = PassageStore(self._folder, self._corpus, self._chunk)
            return store, self._method.open(store)

        return _loaded.get((self._folder.path, self._url, digest(self._method.identity)), load)
