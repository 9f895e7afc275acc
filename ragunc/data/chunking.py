"""Long passages cut at the largest natural boundary that fits: paragraph, sentence, word, then character."""

from collections.abc import Iterable, Iterator

from semantic_text_splitter import TextSplitter

from ragunc.data.config import ChunkConfig
from ragunc.data.records import Passage


def chunk_passages(passages: Iterable[Passage], config: ChunkConfig) -> Iterator[Passage]:
    """A passage that fits stays as it is. Chunks keep its title, and are named `<id>#0`, `<id>#1` and so on."""
    if config.size is None:
        yield from passages
        return
    splitter = TextSplitter(config.size, overlap=config.overlap)
    for passage in passages:
        if len(passage.text) <= config.size:
            yield passage
        else:
            for number, text in enumerate(splitter.chunks(passage.text)):
                yield Passage(f"{passage.id}#{number}", passage.title, text, source_id=passage.id)
