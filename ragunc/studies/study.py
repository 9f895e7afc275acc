"""What every study offers, and the parts of set-up that they share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ragunc.config import RunConfig
from ragunc.data.config import Kind
from ragunc.data.corpora import Corpus, open_corpus
from ragunc.data.datasets import Dataset, open_dataset
from ragunc.data.records import Passage, Question
from ragunc.engine.backend import Backend
from ragunc.engine.scheduler import Engine
from ragunc.errors import UserError, some
from ragunc.retrieval.factory import open_retriever
from ragunc.retrieval.retriever import Retriever
from ragunc.studies.reuse import reused


@dataclass
class Findings:
    predictions: dict[str, list[Any]]
    """Columns, with a row per question."""
    metrics: dict[str, float | None]
    warnings: list[str]
    tables: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    """Further tables of the run folder, by name."""
    traces: list[dict[str, Any]] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    """Further text files, by their path in the run folder."""


class Study(Protocol):
    """Making one reads the questions and pins every input, but loads no weights and builds no index."""

    labels: dict[str, str]
    """What sets this cell apart in a sweep, for people: it names the run folder and tags the MLflow run."""
    identity: dict[str, Any]
    """All that can change the result, and nothing else."""
    backends: dict[str, Backend]

    def run(self, engine: Engine) -> Findings: ...


@dataclass(frozen=True)
class Retrieval:
    retriever: Retriever
    labels: dict[str, str]
    identity: dict[str, Any]
    corpus: Corpus | None

    @property
    def warnings(self) -> list[str]:
        """Complete only once the corpus has been indexed."""
        return self.corpus.warnings if self.corpus else []


def open_questions(config: RunConfig, prefer: Kind, *, with_train: bool) -> Dataset:
    """A sweep's cells read the same files once, unless one changes meanwhile."""
    dataset = open_dataset(config.dataset, config.cache_dir, prefer)
    settings = config.model_dump(mode="json", include={"dataset", "cache_dir"})
    return reused("dataset", [settings, prefer, with_train, dataset.identity(with_train)], lambda: dataset)


def open_retrieval(config: RunConfig, pool: Sequence[Question], asked: Sequence[Question]) -> Retrieval:
    """`pool` is every question of the data set, `asked` those that this run answers."""
    settings = config.model_dump(mode="json", include={"corpus", "cache_dir"})
    corpus = reused("corpus", settings, lambda: open_corpus(config.corpus, config.cache_dir))
    retriever = open_retriever(
        config.retriever,
        corpus=corpus,
        chunk=config.chunk,
        questions=pool,
        seed=config.seed,
        device=config.device,
        cache_dir=config.cache_dir,
    )
    retriever.check(asked)
    labels = {"retriever": config.retriever.name}
    identity: dict[str, Any] = {"retriever": retriever.identity}
    searches = config.retriever.kind != "evidence"
    if searches:
        labels |= {"corpus": config.corpus.name, "top_k": str(config.top_k)}
        identity |= {"top_k": config.top_k}
        if config.chunk.size != 1000:
            labels |= {"chunk": f"c{config.chunk.size}" if config.chunk.size else "unchunked"}
    elif changes := [key for key in ("mask_answer", "shuffle") if getattr(config.retriever, key)]:
        labels |= {"evidence": "+".join(changes)}
    if config.retriever.kind == "dense":
        labels |= {"max_length": str(config.retriever.max_length)}
    return Retrieval(retriever, labels, identity, corpus if searches else None)


def require_text(questions: Sequence[Question]) -> None:
    if blank := [question.id for question in questions if not question.text.strip()]:
        raise UserError(f"Question {some(blank)} has no text to ask a model: use a file that holds the questions.")


def passage_table(passages: Iterable[Passage]) -> dict[str, dict[str, list[Any]]]:
    """The passages that a run used, so that its folder can be read without the corpus."""
    distinct = {passage.id: passage for passage in passages}.values()
    columns = {name: [getattr(passage, name) for passage in distinct] for name in ("id", "title", "text")}
    return {"passages": columns} if distinct else {}
