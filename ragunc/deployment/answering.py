"""One question through the model, the gate, the retriever and the arbiter, by the same steps as in the run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ragunc.data.records import Passage
from ragunc.deployment.exported import Exported
from ragunc.engine.scheduler import Engine
from ragunc.errors import UserError, some
from ragunc.models.factory import open_model
from ragunc.pipelines import baselines
from ragunc.pipelines.kit import Answer, Kit
from ragunc.pipelines.signals import as_columns, closed_book_signals, rag_signals
from ragunc.retrieval.factory import open_retriever
from ragunc.studies.export import retrieval_identity
from ragunc.studies.scoring import open_scorer, scores_of, subject_of
from ragunc.uncertainty.statistics import FITTING_STATISTICS

_ID = "asked"


@dataclass(frozen=True)
class GateAnswer:
    text: str | None
    """None if the gate abstained. For multiple choice, a letter."""
    confidence: float
    """The calibrated probability that the answer, given or withheld, is right."""
    abstained: bool
    retrieved: bool
    kept: Literal["closed_book", "rag"]
    passages: tuple[Passage, ...]
    """Those retrieved, even if the closed-book answer was kept."""
    scores: dict[str, float]
    """Of the closed-book answer."""


class Answering:
    def __init__(self, exported: Exported, should_retrieve: Callable[[dict[str, float]], bool]) -> None:
        setup, content = exported.setup, exported.content
        _require_answerable(exported)
        self._arbiter, self._should_retrieve = content.arbiter, should_retrieve
        model = open_model(setup.model, setup.device, setup.cache_dir)
        self._scorer = open_scorer(setup, model, multiple_choice=content.multiple_choice)
        retriever = open_retriever(
            setup.retriever,
            corpus=setup.corpus,
            chunk=setup.chunk,
            questions=(),
            seed=setup.seed,
            device=setup.device,
            cache_dir=setup.cache_dir,
        )
        exported.compare(model=model.identity, scores=self._scorer.identity, **retrieval_identity(setup, retriever))
        self._engine = Engine({"model": model, "retriever": retriever, **self._scorer.backends}, setup.cache_dir)

    def __call__(self, kit: Kit) -> GateAnswer:
        answer = closed_book = self._engine.run("closed-book", {_ID: baselines.never(kit)})[_ID]
        scores = self._scores(kit, closed_book)
        signals, retrieved = closed_book_signals(closed_book, scores), self._should_retrieve(scores)
        if retrieved:
            answer = self._engine.run("with retrieval", {_ID: baselines.always(kit)})[_ID]
            signals |= rag_signals(answer, self._scores(kit, answer) if self._arbiter.closed_book else {}, closed_book)
        rulings = self._arbiter.rule(np.array([retrieved]), as_columns([signals]))
        keeps_rag, abstained = bool(rulings.keeps_rag[0]), bool(rulings.abstained[0])
        return GateAnswer(
            text=None if abstained else (answer if keeps_rag else closed_book).text,
            confidence=float(rulings.confidence[0]),
            abstained=abstained,
            retrieved=retrieved,
            kept="rag" if keeps_rag else "closed_book",
            passages=tuple(kit.retrieved),
            scores=scores,
        )

    def _scores(self, kit: Kit, answer: Answer) -> dict[str, float]:
        return scores_of(_ID, self._scorer.score(self._engine, [], [subject_of(_ID, kit, answer)]))


def _require_answerable(exported: Exported) -> None:
    setup = exported.setup
    read = [method for method in setup.ue.methods if method.name in exported.gate.names]
    if densities := [method.name for method in read if set(method.estimator.needs) & set(FITTING_STATISTICS)]:
        raise UserError(
            f"This gate reads {some(densities)}, whose fit to the training questions' hidden states is not exported: "
            "fit it with another score, such as ue=mean_entropy."
        )
    if setup.retriever.kind == "evidence":
        raise UserError(
            f"retriever={setup.retriever.name} hands out the data set's own evidence, and a new question has none: "
            "fit the gate with a retriever that searches, such as retriever=bm25."
        )
    if (path := setup.corpus.path) and not path.exists() and not any(mark in str(path) for mark in "*?["):
        raise UserError(f"The gate's documents are not at {path}: override corpus.path with where they are now.")
