"""A corpus, by name or from files. Nothing is fetched or read until it is needed."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from ragunc.data.catalogue import CORPORA, DEMO
from ragunc.data.config import CorpusConfig, PassageFormat
from ragunc.data.readers.locate import FileSet
from ragunc.data.readers.passages import passage_files, stream_passages
from ragunc.data.readers.versions import passages_version
from ragunc.data.records import Passage
from ragunc.errors import UserError
from ragunc.files import digest, read_versioned, write_json


class Corpus:
    def __init__(self, config: CorpusConfig, cache_dir: Path) -> None:
        self.name: str = config.name
        self._config, self._cache_dir = config, cache_dir

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Everything that can change the passages, and no path."""
        return {
            "reader_version": passages_version(self._files, self._config),
            "files": self._digest(),
            **self._config.model_dump(mode="json", include=set(PassageFormat.model_fields), exclude_defaults=True),
        }

    def passages(self) -> Iterator[Passage]:
        """Streamed, in the same order every time."""
        left_out: list[str] = []
        yield from stream_passages(self._files, self._config, left_out)
        if left_out:
            write_json(self._warnings_file, {"format_version": 1, "warnings": left_out})

    def require_unchanged(self) -> None:
        """Before passages are stored under `identity`, which a gate in a service may have taken days ago."""
        if self._digest() != self.identity["files"]:
            raise UserError(f"The documents in {self._files.root} changed while in use: run, or load the gate, again.")

    def _digest(self) -> str:
        return digest(self._files.digests(self._cache_dir))

    @property
    def warnings(self) -> list[str]:
        """What a full pass left out. It is stored, so that a run on a ready index still reports it."""
        stored = read_versioned(self._warnings_file, 1)["warnings"] if self._warnings_file.is_file() else []
        return [*self._files.warnings, *stored]

    @property
    def _warnings_file(self) -> Path:
        return self._cache_dir / "corpus_warnings" / f"{digest(self.identity)}.json"

    @cached_property
    def _files(self) -> FileSet:
        if self._config.path:
            return passage_files(self._config.path)
        if self.name in CORPORA:
            return passage_files(CORPORA[self.name].fetch(self._cache_dir, "corpus.path"))
        return passage_files(DEMO / "passages.jsonl")


def open_corpus(config: CorpusConfig, cache_dir: Path) -> Corpus:
    return Corpus(config, cache_dir)
