"""Fitted classifiers as plain numbers, which predict in NumPy, so that using a gate needs no scikit-learn or pickle.

Each maps a standardised table to the probability that a question should retrieve.
"""

from dataclasses import dataclass

import numpy as np

from ragunc.metrics.inputs import Flags, Floats, Indices


@dataclass(frozen=True)
class Constant:
    retrieve: bool

    def probability(self, table: Floats) -> Floats:
        return np.full(len(table), float(self.retrieve))


@dataclass(frozen=True)
class Threshold:
    cut: float

    def probability(self, table: Floats) -> Floats:
        return (table[:, 0] >= self.cut).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Network:
    """ReLU layers under a logistic output. Logistic regression is the case with no hidden layer."""

    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]

    def probability(self, table: Floats) -> Floats:
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            table = np.maximum(table @ weight + bias, 0)
        logit = (table @ self.weights[-1] + self.biases[-1])[:, 0]
        return np.exp(-np.logaddexp(0, -logit))


@dataclass(frozen=True, eq=False)
class Tree:
    """An entry per node, with the root first. A leaf's children are -1."""

    feature: Indices
    cut: Floats
    left: Indices
    right: Indices
    share_wrong: Floats

    def probability(self, table: Floats) -> Floats:
        # The cuts were placed between float32 values.
        return self.share_wrong[[self._leaf(row) for row in table.astype(np.float32)]]

    def _leaf(self, row: np.ndarray) -> int:
        node = 0
        while self.left[node] >= 0:
            node = self.left[node] if row[self.feature[node]] <= self.cut[node] else self.right[node]
        return node


@dataclass(frozen=True, eq=False)
class Neighbours:
    points: Floats
    wrong: Flags
    k: int

    def probability(self, table: Floats) -> Floats:
        return np.array([self._vote(row) for row in table])

    def _vote(self, row: Floats) -> float:
        distance = ((self.points - row) ** 2).sum(axis=1)
        last = np.partition(distance, self.k - 1)[self.k - 1]
        nearer, tied = self.wrong[distance < last], self.wrong[distance == last]
        # Scores such as a count of meanings tie all the time: the tied share the last votes, whatever their order.
        return float(nearer.sum() + (self.k - len(nearer)) * tied.mean()) / self.k


Predictor = Constant | Threshold | Network | Tree | Neighbours
