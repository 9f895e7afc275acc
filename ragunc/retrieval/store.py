"""The chunked text of a corpus on disk, shared by all back ends. Indexes know a passage only by its row here."""

import json
import mmap
from array import array
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ragunc.data.chunking import chunk_passages
from ragunc.data.config import ChunkConfig
from ragunc.data.corpora import Corpus
from ragunc.data.records import Passage
from ragunc.errors import UserError
from ragunc.progress import progress
from ragunc.retrieval.folders import IndexFolder


class PassageStore:
    def __init__(self, folder: IndexFolder, corpus: Corpus, chunk: ChunkConfig) -> None:
        self.name = corpus.name
        path = folder.ensure(lambda draft: _write(draft, corpus, chunk))
        self._lines = path / "passages.jsonl"
        self._offsets = np.load(path / "offsets.npy", mmap_mode="r")
        with self._lines.open("rb") as stream:
            self._bytes = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        self.folder = replace(folder, numbering=[len(self), self.size_in_bytes])

    @property
    def size_in_bytes(self) -> int:
        return len(self._bytes)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, row: int) -> Passage:
        return Passage(*json.loads(self._bytes[self._offsets[row] : self._offsets[row + 1]]))

    def __iter__(self) -> Iterator[Passage]:
        # Not through the memory map, whose pages would count as this process's memory.
        with self._lines.open("rb") as stream:
            for line in stream:
                yield Passage(*json.loads(line))


def _write(draft: Path, corpus: Corpus, chunk: ChunkConfig) -> None:
    offsets = array("q", [0])
    with (draft / "passages.jsonl").open("wb") as stream:
        for passage in progress(f"Reading {corpus.name}", "passages", items=chunk_passages(corpus.passages(), chunk)):
            line = json.dumps([passage.id, passage.title, passage.text, passage.source_id]) + "\n"
            offsets.append(offsets[-1] + stream.write(line.encode()))
    corpus.require_unchanged()
    if len(offsets) == 1:
        raise UserError(f"The corpus {corpus.name} has no passages: check corpus.path.")
    np.save(draft / "offsets.npy", np.asarray(offsets))
