"""`ragunc.Gate`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Real
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from ragunc.deployment.answering import Answering, GateAnswer
from ragunc.deployment.asking import Asking
from ragunc.deployment.exported import Exported, read_exported
from ragunc.deployment.served import closed_book_call, reply_scores
from ragunc.errors import UserError, some

_ONE_AT_A_TIME = Lock()
"""Gates share the loaded weights and index. And an estimator runs with the process's warnings switched off, which two
threads at once can leave off for good."""


class Gate:
    """A gate that a run exported. Only `answer` loads a model, or torch. Threads may share one."""

    def __init__(self, exported: Exported) -> None:
        """Use `Gate.load`."""
        self._exported, self._asking = exported, Asking(exported)

    @classmethod
    def load(cls, path: str | PathLike[str], overrides: Mapping[str, Any] | None = None) -> "Gate":
        """`path` is a run's `gate/` folder. `overrides` change its settings, as in `{"corpus.path": "/srv/docs"}`.

        Where the model, prompt, scores, retriever or corpus are not those that it was fitted for, their first use
        gives a `UserWarning`.
        """
        exported = read_exported(Path(path).expanduser(), overrides or {})
        if overrides:
            _ = exported.setup
        return cls(exported)

    @property
    def guarantee(self) -> str | None:
        """What `classifier=certified` promised, in a sentence. None if nothing was certified."""
        return self._exported.guarantee

    def should_retrieve(self, scores: Mapping[str, float] | float) -> bool:
        """From the closed-book answer's scores by name, or from its only score. NaN retrieves.

        Higher is less certain, as `score` gives them: a mean probability of 0.6 is -0.6.
        """
        gate = self._exported.gate
        named = scores if isinstance(scores, Mapping) else dict.fromkeys(gate.names[:1], scores)
        if lacking := [name for name in gate.names if not _is_number(named.get(name))]:
            raise UserError(f"This gate needs a number for {some(lacking)}: give each by name, or NaN where unknown.")
        features = {name: np.array([float(named[name])]) for name in gate.names}
        return bool((gate.retrieve(features) | self._exported.content.arbiter.doubts(features))[0])

    def request(self, question: str) -> dict[str, Any]:
        """The JSON body that asks an OpenAI-style server for the closed-book answer, exactly as the run did."""
        self._require_open()
        return closed_book_call(self._exported, self._asking.kit(question)).body

    def score(self, reply: Any) -> dict[str, float]:
        """The scores of the server's reply to `request`: a dict, or the `openai` package's own object."""
        self._require_open()
        with _ONE_AT_A_TIME:
            return reply_scores(self._exported, reply, closed_book_call(self._exported, self._asking.kit("?")).begun)

    def answer(self, question: str, options: Sequence[str] = ()) -> GateAnswer:
        """Runs the model and, if the gate says so, the retriever. `options` are for a multiple-choice gate."""
        kit = self._asking.kit(question, options)
        with _ONE_AT_A_TIME:
            return self._answering(kit)

    @cached_property
    def _answering(self) -> Answering:
        return Answering(self._exported, self.should_retrieve)

    def _require_open(self) -> None:
        if self._exported.content.multiple_choice:
            raise UserError("This gate scores the options of multiple-choice questions: use answer(question, options).")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
