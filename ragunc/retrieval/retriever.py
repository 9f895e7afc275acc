"""What a study asks of a retriever."""

from collections.abc import Sequence
from typing import Protocol

from ragunc.data.records import Question
from ragunc.engine.backend import Backend
from ragunc.engine.requests import Retrieve

BATCH_SIZE = 64
"""Requests answered between two writes to the cache."""


class Retriever(Backend, Protocol):
    """Answers `Retrieve` with `Hits`."""

    def request(self, query: str, k: int, question_id: str) -> Retrieve:
        """The request, without whatever can't change this retriever's reply, so that equal work is cached once."""

    def check(self, questions: Sequence[Question]) -> None:
        """Refuses questions that it could not serve."""

    def prepare(self) -> None:
        """Downloads and builds now what `answer` would need."""
