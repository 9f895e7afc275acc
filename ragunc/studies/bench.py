"""Where policies are tried: one data set, model, prompt, retriever and grader."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

from ragunc.config import RunConfig
from ragunc.data.records import Passage, Question
from ragunc.engine.backend import Backend
from ragunc.engine.ledger import Cost
from ragunc.engine.requests import Retrieve, Steps
from ragunc.engine.scheduler import Engine
from ragunc.engine.steps import metered
from ragunc.errors import Incompatible, UserError, some
from ragunc.metrics.inputs import Floats
from ragunc.metrics.policy_summary import Grades
from ragunc.models.factory import open_model
from ragunc.pipelines import baselines
from ragunc.pipelines.choice_kit import ChoiceKit
from ragunc.pipelines.kit import Answer, Kit
from ragunc.pipelines.open_prompts import open_prompts
from ragunc.pipelines.prompts import ChoicePrompts
from ragunc.studies.graders.grader import Grader
from ragunc.studies.reuse import Value, reused
from ragunc.studies.study import open_questions, open_retrieval, require_text


@dataclass(frozen=True)
class Attempt:
    """What one policy did with one question."""

    answer: Answer
    cost: Cost
    trace: list[dict[str, Any]]
    retrieved: list[Passage]


@dataclass
class Verdicts:
    """A policy's attempts at the test questions, and whatever else it has to report."""

    attempts: list[Attempt]
    warnings: list[str] = field(default_factory=list)
    metrics: dict[str, float | None] = field(default_factory=dict)
    columns: dict[str, list[Any]] = field(default_factory=dict)
    tables: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    confidence: Floats | None = None
    """Each answer's probability of being right, if the policy has training questions to calibrate it on."""
    files: dict[str, str] = field(default_factory=dict)


class Policy(Protocol):
    labels: dict[str, str]
    identity: dict[str, Any]
    backends: dict[str, Backend]
    """Those that it needs beside the bench's."""
    trains: bool
    adaptive: bool

    def run(self, engine: Engine, never: list[Attempt], always: list[Attempt]) -> Verdicts:
        """`never` and `always` are the reference policies' attempts at the test questions."""


class Bench:
    def __init__(self, config: RunConfig, *, retrieves: bool = True) -> None:
        self.config = config
        self.dataset = open_questions(config, "open", with_train=True)
        # Split whether or not the policy trains, so that all policies are tested on the same questions.
        splits = self.dataset.splits(config.limit)
        self.train, self.test = splits.train, splits.test
        require_text([*self.train, *self.test])
        self.multiple_choice = any(question.options for question in self.test)
        self.choice_prompts = None
        if self.multiple_choice:
            _require_choosable(config, [*self.train, *self.test])
            self.choice_prompts = ChoicePrompts(config.prompt, config.position, config.scoring)
        self.grader = Grader(config, multiple_choice=self.multiple_choice)
        self.prompts = open_prompts(config.prompt, self.dataset.name, config.position)
        self.method_prompts = open_prompts(config.method_prompt, self.dataset.name, config.position)
        self.model = open_model(config.model, config.device, config.cache_dir)
        self.backends: dict[str, Backend] = {"model": self.model, **self.grader.backends}
        self.labels = {"dataset": self.dataset.name, "model": self.model.name, "prompt": config.prompt.name}
        self.identity: dict[str, Any] = {
            "questions": self.dataset.identity(with_train=True),
            "limit": [len(self.train), len(self.test)],
            "model": self.model.identity,
            "prompt": [self.prompts.identity, self.method_prompts.identity],
            "generation": config.generation.model_dump(mode="json"),
            "normalisation": config.metrics.normalisation,
            "grader": self.grader.identity,
            "seed": config.seed,
        }
        self.labels |= self.grader.labels
        if self.choice_prompts:
            self.identity |= {"prompt": [self.choice_prompts.identity, config.position], "generation": None}
        self.retrieval = None
        if retrieves:
            pool = {question.id: question for question in (*self.dataset.splits(None).train, *self.dataset.questions)}
            self.retrieval = open_retrieval(config, list(pool.values()), [*self.train, *self.test])
            self.backends["retriever"] = self.retrieval.retriever
            self.labels |= self.retrieval.labels
            self.identity |= {**self.retrieval.identity, "top_k": config.top_k}
            self.identity["before_question"] = config.position == "pre_question"

    def once(self, key: Hashable, work: Callable[[], Value]) -> Value:
        """The result of work that no policy changes. A sweep's cells on the same bench share it, so none may alter it.

        `key` must cover all that can change the result, beyond the bench's identity.
        """
        if key not in self._done:
            self._done[key] = work()
        return self._done[key]

    @cached_property
    def _done(self) -> dict[Hashable, Any]:
        return reused("bench", [self.identity, str(self.config.cache_dir)], dict)

    def kit(self, question: Question) -> Kit:
        def search(query: str, k: int) -> Retrieve:
            assert self.retrieval is not None
            return self.retrieval.retriever.request(query, k, question.id)

        config = self.config
        shared = question.text, self.prompts, config.generation, config.top_k, config.seed, search
        if self.choice_prompts:
            return ChoiceKit(*shared, options=question.options, choice_prompts=self.choice_prompts)
        return Kit(*shared, self.dataset.multi_hop)

    def require_fit(self, engine: Engine, questions: Sequence[Question]) -> None:
        def check() -> None:
            bare = {question.id: self.kit(question).closed_book_request() for question in questions}
            self.model.require_fit({name: request for name, request in bare.items() if not engine.is_cached(request)})

        self.once(("fit", *questions), check)

    def attempt(
        self, engine: Engine, label: str, questions: Sequence[Question], pipeline: Callable[[Kit], Steps[Answer]]
    ) -> list[Attempt]:
        # Every method is measured against the same two references, whatever it changes in its own prompt.
        is_reference = pipeline in (baselines.never, baselines.always)
        prompts = self.prompts if is_reference else self.method_prompts

        def steps(question: Question) -> Steps[Attempt]:
            kit = replace(self.kit(question), prompts=prompts)
            answer, cost = yield from metered(pipeline(kit))
            if not isinstance(answer, Answer):
                raise UserError(f"The pipeline returned a {type(answer).__name__}: return a ragunc.Answer.")
            return Attempt(answer, cost, kit.trace, kit.retrieved)

        def attempts() -> list[Attempt]:
            return list(engine.run(label, {question.id: steps(question) for question in questions}).values())

        return self.once(("attempts", pipeline, *questions), attempts) if is_reference else attempts()

    def require_grades(self, *batches: tuple[Sequence[Question], Sequence[Attempt]]) -> None:
        self.grader.require(
            (question, attempt.answer.text) for batch in batches for question, attempt in zip(*batch, strict=True)
        )

    def grade(self, engine: Engine, questions: Sequence[Question], attempts: Sequence[Attempt]) -> Grades:
        texts = [attempt.answer.text for attempt in attempts]
        return self.once(("grades", *questions, *texts), lambda: self.grader.grade(engine, questions, texts))


def _require_choosable(config: RunConfig, questions: Sequence[Question]) -> None:
    pipeline, prompt = config.pipeline, config.prompt
    if optionless := [question.id for question in questions if not question.options]:
        raise UserError(f"Question {some(optionless)} has no options, and others do: set dataset.kind=open.")
    if pipeline.target and pipeline.declared not in (baselines.never, baselines.always):
        raise Incompatible(
            f"pipeline={pipeline.name} writes its answers, and these questions are multiple choice: use pipeline=gated "
            "or arbiter, or set dataset.kind=open to ask them without their options."
        )
    if prompt.open.marker or prompt.demonstrations or prompt.shots:
        raise Incompatible(
            "Multiple-choice options are scored at once, with no reasoning or demonstrations: use prompt=direct, or "
            "set dataset.kind=open to ask the questions without their options."
        )
