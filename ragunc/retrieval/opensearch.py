"""BM25 on an OpenSearch or Elasticsearch 7.17 server. Title and text are scored as separate fields.

The server holds terms only, under each passage's row. Searches go through an alias that appears once every row is in.
A row is created and never replaced, so jobs that share no lock can still fill one index together: a replaced row would
go on counting in BM25's statistics until the server happened to merge it away.
"""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from ragunc.errors import UserError
from ragunc.progress import progress
from ragunc.retrieval.config import QUESTION_WORDS, OpenSearchConfig
from ragunc.retrieval.ranking import Candidate
from ragunc.retrieval.search_server import SearchServer
from ragunc.retrieval.store import PassageStore

VERSION = 1
BULK_ROWS = 2000
_BULK_CHARACTERS = 2_000_000
_SETTINGS = {
    # With more shards, each would score by its own statistics.
    "number_of_shards": 1,
    "auto_expand_replicas": "0-1",
    "refresh_interval": -1,
    # A tie is followed to its end, however far.
    "max_result_window": 2**31 - 1,
    "similarity": {"default": {"type": "BM25", "k1": 1.2, "b": 0.75}},
    "analysis": {
        "filter": {
            "possessives": {"type": "stemmer", "language": "possessive_english"},
            "question_words": {"type": "stop", "stopwords": QUESTION_WORDS},
        },
        "analyzer": {
            "without_question_words": {
                "tokenizer": "standard",
                "filter": ["possessives", "lowercase", "stop", "question_words", "porter_stem"],
            }
        },
    },
}
_FIELDS = {field: {"type": "text", "analyzer": "english", "index_options": "freqs"} for field in ("title", "text")}
log = logging.getLogger(__name__)


class OpenSearch:
    def __init__(self, config: OpenSearchConfig) -> None:
        self._config = config
        settings = config.model_dump(include={"kind", "other_field_weight", "drop_question_words"})
        self.identity = {**settings, "version": VERSION}

    def is_built(self, store: PassageStore) -> bool:
        """A login node may not reach a server that jobs do. Any fault is left for the job to meet and to name."""
        try:
            return _Rows(SearchServer(self._config.url, patient=False), store).are_published()
        except UserError:
            return False

    def open(self, store: PassageStore) -> "OpenSearchIndex":
        server = SearchServer(self._config.url)
        rows = _Rows(server, store)
        if not rows.are_published():
            with rows.folder.building():
                if not rows.are_published():
                    rows.publish()
        return OpenSearchIndex(server, rows.alias, self._config)


class OpenSearchIndex:
    def __init__(self, server: SearchServer, alias: str, config: OpenSearchConfig) -> None:
        self._server = server
        self._alias = alias
        # Unlike query_string, multi_match has no syntax.
        self._match = {
            "type": "best_fields",
            "fields": list(_FIELDS),
            "tie_breaker": config.other_field_weight,
            "analyzer": "without_question_words" if config.drop_question_words else "english",
        }

    def search(self, queries: Sequence[str], depth: int) -> list[list[Candidate]]:
        lines: list[dict[str, Any]] = []
        for query in queries:
            match = {"multi_match": {"query": query, **self._match}}
            lines += [{}, {"query": match, "size": depth, "track_total_hits": False, "_source": False}]
        replies = self._server.call("POST", f"/{self._alias}/_msearch", lines)["responses"]
        return [[Candidate(int(hit["_id"]), hit["_score"]) for hit in reply["hits"]["hits"]] for reply in replies]


class _Rows:
    """A store's passages on the server."""

    def __init__(self, server: SearchServer, store: PassageStore) -> None:
        # Never made on disk: it lends its name, and its lock.
        self.folder = store.folder.derived("opensearch", version=VERSION)
        self.alias = self.folder.path.name.replace("opensearch", "ragunc")
        self._server = server
        self._store = store
        self._path = f"/{self.alias}-rows"
        self._mark = {"format_version": VERSION, "passages": len(store)}

    def are_published(self) -> bool:
        index = self._described()
        return self._is_marked(index) and self.alias in index["aliases"] and self._count() == len(self._store)

    def publish(self) -> None:
        self._create()
        # Rows go in order, a call at a time, so all are there but those of the last call.
        start = max(0, self._refreshed_count() - BULK_ROWS)
        with progress(f"Indexing {self._store.name}", "passages", len(self._store) - start) as bar:
            for lines in self._bulks(start):
                self._server.call("POST", f"{self._path}/_bulk", lines, accept=[409])
                bar.update(len(lines) // 2)
        if self._refreshed_count() != len(self._store) or not self._is_marked(self._described()):
            self._server.call("DELETE", self._path, accept=[404])
            raise UserError(f"Something else changed {self._server.url}{self._path} while it was filled: run again.")
        self._server.call("PUT", f"{self._path}/_alias/{self.alias}")

    def _create(self) -> None:
        """Keeps an unfinished index. The server makes an unmarked one if rows arrive just after a deletion."""
        index = self._described()
        was_published = self.alias in index.get("aliases", ())
        if index and (not self._is_marked(index) or (was_published and self._count() != len(self._store))):
            log.warning("%s%s is damaged: building it again.", self._server.url, self._path)
            self._server.call("DELETE", self._path, accept=[404])
        mappings = {"_meta": self._mark, "_source": {"enabled": False}, "dynamic": "strict", "properties": _FIELDS}
        # 400 is also the answer when the index exists.
        reply = self._server.call("PUT", self._path, {"settings": _SETTINGS, "mappings": mappings}, accept=[400])
        if not self._is_marked(self._described()):
            reason = reply["error"].get("reason") if isinstance(reply.get("error"), dict) else "it gave no reason"
            raise UserError(f"The search server at {self._server.url} made no index ({reason}): check retriever.url.")

    def _bulks(self, start: int) -> Iterator[list[dict[str, Any]]]:
        lines: list[dict[str, Any]] = []
        characters = 0
        for row, passage in islice(enumerate(self._store), start, None):
            lines += [{"create": {"_id": str(row)}}, {"title": passage.title, "text": passage.text}]
            characters += len(passage.title) + len(passage.text)
            if len(lines) == 2 * BULK_ROWS or characters > _BULK_CHARACTERS or row == len(self._store) - 1:
                yield lines
                lines, characters = [], 0

    def _described(self) -> dict[str, Any]:
        """Empty if there is no index."""
        return self._server.call("GET", self._path, accept=[404]).get(self._path[1:], {})

    def _is_marked(self, index: dict[str, Any]) -> bool:
        return bool(index) and index["mappings"].get("_meta") == self._mark

    def _count(self) -> int:
        """By a search, whose reply says whether it saw everything."""
        # With size 0, a server that searches segments concurrently reports even an exact count as cut short.
        search = {"size": 1, "track_total_hits": True, "_source": False}
        return self._server.call("POST", f"{self._path}/_search", search)["hits"]["total"]["value"]

    def _refreshed_count(self) -> int:
        self._server.call("POST", f"{self._path}/_refresh")
        return self._count()
