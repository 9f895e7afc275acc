"""The table that gates learn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ragunc.errors import UserError
from ragunc.gates.config import Target
from ragunc.metrics import inputs
from ragunc.metrics.inputs import Flags, Floats, Indices
from ragunc.metrics.self_knowledge import is_right

Features = Mapping[str, Floats]
"""Scores by name, each with an entry per question. Higher means less certain, and NaN means unknown."""


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Per question: its scores, and the grades (0 to 1) of its closed-book and its RAG answer."""

    ids: Sequence[str]
    features: Features
    never_correct: Floats
    always_correct: Floats

    def __post_init__(self) -> None:
        if not self.features:
            raise UserError("A gate has no score to decide from: give at least one.")
        # An empty table is allowed, since it is what remains when a lone question is held out.
        numbers, shares = (inputs.numbers, inputs.shares) if len(self.ids) else (_unchecked, _unchecked)
        object.__setattr__(self, "features", {name: numbers(name, values) for name, values in self.features.items()})
        for name in ("never_correct", "always_correct"):
            object.__setattr__(self, name, shares(name, getattr(self, name)))
        scores = {f"score {name}": values for name, values in self.features.items()}
        inputs.same_length(ids=self.ids, never_correct=self.never_correct, always_correct=self.always_correct, **scores)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def never_wrong(self) -> Flags:
        return ~is_right(self.never_correct)

    @property
    def gain(self) -> Floats:
        """What retrieving adds to each question's grade, from -1 to 1."""
        return self.always_correct - self.never_correct

    def examples(self, target: Target) -> tuple[Indices, Flags]:
        """The rows that a classifier learns from, and whether each should retrieve.

        `helps` leaves out the questions whose two answers are equally good. As examples of not retrieving they would
        outnumber the rest everywhere; without them, a probability above a half means that retrieval gains on average.
        """
        decisive = self.never_wrong == is_right(self.always_correct)
        rows = np.flatnonzero(decisive) if target == "helps" else np.arange(len(self))
        return rows, self.never_wrong[rows]

    def take(self, rows: Indices) -> "Outcomes":
        features = {name: values[rows] for name, values in self.features.items()}
        return Outcomes([self.ids[row] for row in rows], features, self.never_correct[rows], self.always_correct[rows])

    def merit(self, retrieved: Flags) -> tuple[float, int]:
        """Orders decisions: more right final answers first, then fewer retrievals."""
        right = np.where(retrieved, self.always_correct, self.never_correct).sum()
        # Rounded, so that sums of partial credit tie when they should.
        return round(float(right), 9), -int(retrieved.sum())


def _unchecked(name: str, values: ArrayLike) -> Floats:
    return np.asarray(values, dtype=np.float64)
