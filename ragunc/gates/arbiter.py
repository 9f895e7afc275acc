"""What follows a gate's decision: which answer is kept, how likely it is to be right, and whether to give it.

Its methods take scores and signals alone, so no outcome can reach a ruling.
"""

from dataclasses import dataclass

import numpy as np

from ragunc.gates.confidence import Calibrator, fit_calibrator
from ragunc.gates.outcomes import Features
from ragunc.metrics.inputs import Flags, Floats

_SCORE = "closed_book_ue_"
_EMPTY = "closed_book_empty"


@dataclass(frozen=True, eq=False)
class Rulings:
    keeps_rag: Flags
    confidence: Floats
    abstained: Flags


@dataclass(frozen=True)
class Arbiter:
    unaided: Calibrator
    """For a closed-book answer with no other beside it. Like the gate, it reads that answer's scores."""
    rag: Calibrator
    closed_book: Calibrator | None
    """For a closed-book answer, given both. A plain gate has none, and so keeps every RAG answer that it asks for."""
    abstain_below: float

    def doubts(self, scores: Features) -> Flags:
        """Where it would abstain on the closed-book answer, and so retrieves first, whatever the gate says."""
        signals = {_SCORE + name: values for name, values in scores.items()}
        written = {_EMPTY: np.zeros(len(next(iter(scores.values()))))}
        return self.unaided.probability(signals | written) < self.abstain_below

    def rule(self, retrieved: Flags, signals: Features) -> Rulings:
        keeps_rag, confidence = retrieved, self.unaided.probability(signals)
        if retrieved.any():
            rag = self.rag.probability(signals)
            if self.closed_book is not None:
                rival = self.closed_book.probability(signals)
                # Of two equal answers, the one with passages behind it.
                keeps_rag = retrieved & ((rag >= rival) | (signals["same_answer"] == 1))
                confidence = np.where(retrieved, rival, confidence)
            confidence = np.where(keeps_rag, rag, confidence)
        return Rulings(keeps_rag, confidence, confidence < self.abstain_below)


def fit_arbiter(
    signals: Features, never_right: Flags, always_right: Flags, *, chooses: bool, abstain_below: float = 0.0
) -> Arbiter:
    """On training questions that were all answered both ways."""
    before_retrieval = {name: values for name, values in signals.items() if name.startswith((_SCORE, _EMPTY))}
    return Arbiter(
        unaided=fit_calibrator(before_retrieval, never_right, _EMPTY),
        rag=fit_calibrator(signals, always_right, "rag_empty"),
        closed_book=fit_calibrator(signals, never_right, _EMPTY) if chooses else None,
        abstain_below=abstain_below,
    )
