"""Ordinary texts, against which RMD tells what is typical of the training questions from what is typical of text."""

from itertools import islice, zip_longest
from pathlib import Path
from textwrap import wrap
from typing import Any

from ragunc.data.config import CorpusConfig
from ragunc.data.corpora import Corpus
from ragunc.data.downloads import WebFiles
from ragunc.errors import UserError
from ragunc.uncertainty.config import UeConfig

C4 = WebFiles("c4", "https://huggingface.co/datasets/allenai/c4/resolve/main/en", ("c4-train.00000-of-01024.json.gz",))
_CHARACTERS = 1000


class Background:
    def __init__(self, config: UeConfig, cache_dir: Path) -> None:
        self._source, self._size, self._cache_dir = config.background, config.background_size, cache_dir
        # C4 goes by its name, so that it is downloaded only when it is read.
        self.identity: list[Any] = [self._size, "c4" if self._source == "c4" else self._corpus().identity]

    def texts(self) -> list[str]:
        """The opening of each of the first passages; where those are too few, their later pieces too."""
        passages = islice(self._corpus().passages(), self._size)
        # Cut between words: at paragraphs, the opening of a web page would often be its heading alone.
        pieces = [wrap(passage.text[: self._size * _CHARACTERS], _CHARACTERS) for passage in passages]
        texts = [text for layer in zip_longest(*pieces) for text in layer if text][: self._size]
        if len(set(texts)) < 2:
            raise UserError(f"{self._source} holds too little text for a background: give ue.background more passages.")
        return texts

    def _corpus(self) -> Corpus:
        if self._source == "demo":
            return Corpus(CorpusConfig(name="demo"), self._cache_dir)
        path = C4.fetch(self._cache_dir, "ue.background") if self._source == "c4" else Path(self._source)
        return Corpus(CorpusConfig(name="file", path=path), self._cache_dir)
