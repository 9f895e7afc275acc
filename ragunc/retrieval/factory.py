"""From config to retriever."""

from collections.abc import Sequence
from pathlib import Path

from ragunc.data.config import ChunkConfig, CorpusConfig
from ragunc.data.corpora import Corpus, open_corpus
from ragunc.data.records import Question
from ragunc.errors import UserError
from ragunc.retrieval.bm25 import Bm25
from ragunc.retrieval.config import FieldedConfig, RetrieverConfig
from ragunc.retrieval.dense import Dense
from ragunc.retrieval.evidence import EvidenceRetriever
from ragunc.retrieval.opensearch import OpenSearch
from ragunc.retrieval.retriever import Retriever
from ragunc.retrieval.search import Method, SearchRetriever
from ragunc.retrieval.tantivy import Tantivy


def open_retriever(
    config: RetrieverConfig,
    *,
    corpus: CorpusConfig | Corpus,
    chunk: ChunkConfig,
    questions: Sequence[Question],
    seed: int,
    device: str,
    cache_dir: Path,
) -> Retriever:
    """Cheap: it pins the encoders and works out the identity, but loads no weights and builds no index.

    `questions` is the whole data set, before any limit.
    """
    method: Method
    if config.kind == "evidence":
        return EvidenceRetriever(config, questions, seed)
    if config.kind == "bm25":
        method = Bm25(config)
    elif config.kind == "tantivy":
        method = Tantivy(config)
    elif config.kind == "opensearch":
        method = OpenSearch(config)
    elif config.kind == "dense":
        method = Dense(config, device, cache_dir)
    else:
        raise UserError("retriever=none can't retrieve: choose another, such as retriever=bm25.")
    return SearchRetriever(
        config.name,
        method,
        corpus if isinstance(corpus, Corpus) else open_corpus(corpus, cache_dir),
        chunk,
        cache_dir,
        drop_duplicates=isinstance(config, FieldedConfig) and config.drop_duplicates,
        url=config.url if config.kind == "opensearch" else None,
    )
