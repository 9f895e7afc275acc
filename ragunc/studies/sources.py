"""The training questions that `pipeline.fit_on` names. None of them is a test question of the run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from ragunc.data.config import DatasetConfig, QuestionFormat
from ragunc.data.records import Question
from ragunc.data.splits import wording
from ragunc.engine.backend import Backend
from ragunc.engine.requests import Steps
from ragunc.engine.scheduler import Engine
from ragunc.errors import UserError
from ragunc.files import digest
from ragunc.pipelines.kit import Answer, Kit
from ragunc.settings import validated
from ragunc.studies.bench import Attempt, Bench

_NAMES = get_args(DatasetConfig.model_fields["name"].annotation)


@dataclass(frozen=True)
class Source:
    name: str
    bench: Bench
    """The run's model, corpus and settings, with this data set's demonstrations and evidence."""
    questions: list[Question]
    warnings: list[str]

    @property
    def identity(self) -> dict[str, Any]:
        """What it can add to the run's own."""
        return {
            "dataset": self.bench.dataset.name,
            "questions": digest([[question.id, question.text, question.answers] for question in self.questions]),
            **{part: self.bench.identity.get(part) for part in ("prompt", "retriever")},
        }

    def attempt(
        self, engine: Engine, label: str, questions: Sequence[Question], pipeline: Callable[[Kit], Steps[Answer]]
    ) -> list[Attempt]:
        # The run's retriever serves wherever it can, so that its index is loaded once.
        own = {
            role: each for role, each in self.bench.backends.items() if each.identity != engine.backends[role].identity
        }
        with extended(engine, **own) as fitting:
            self.bench.require_fit(fitting, questions)
            return self.bench.attempt(fitting, f"{self.name}, {label}", questions, pipeline)


@contextmanager
def extended(engine: Engine, **backends: Backend) -> Iterator[Engine]:
    """An engine with further back ends, whose work counts as `engine`'s."""
    if not backends:
        yield engine
        return
    wider = Engine({**engine.backends, **backends}, engine.cache_dir, engine.in_flight)
    try:
        yield wider
    finally:
        engine.model_requests += wider.model_requests
        engine.model_seconds += wider.model_seconds


def open_sources(bench: Bench, fit_on: Sequence[str]) -> list[Source]:
    """Each once, in an order that doesn't depend on the list's."""
    sources = {digest(source.identity): source for source in (_open(bench, entry) for entry in fit_on)}
    return [source for _, source in sorted(sources.items(), key=lambda item: (item[1].name, item[0]))]


def _open(bench: Bench, entry: str) -> Source:
    name, source, questions, warnings = bench.dataset.name, bench, bench.train, []
    if entry != "self" and entry != name:
        dataset = _dataset(entry, bench.config.dataset)
        try:
            source = Bench(bench.config.model_copy(update={"dataset": dataset}), retrieves=bool(bench.retrieval))
        except UserError as error:
            raise UserError(
                f"pipeline.fit_on={entry} can't be used (it takes self, a data set's name, a file of training "
                f"questions, or NAME:FILE). {error}"
            ) from error
        name = dataset.path.name.partition(".")[0] if dataset.path and dataset.name == "file" else dataset.name
        questions = source.dataset.evaluation(bench.config.limit) if dataset.path else source.train
        warnings = [f"In pipeline.fit_on={entry}: {warning}" for warning in source.dataset.warnings]

    # Before `limit`, so that a question is never trained on in a small run and tested in a larger one.
    tested = {wording(question) for question in bench.dataset.splits(None).test}
    unseen = [question for question in questions if wording(question) not in tested]
    if not unseen:
        raise UserError(f"pipeline.fit_on={entry} holds only this run's test questions: name a file of other ones.")
    if left_out := len(questions) - len(unseen):
        warnings.append(
            f"{left_out} of the {len(questions)} training questions of {name} are also test questions, and were left "
            "out of the fit."
        )
    return Source(name, source, unseen, warnings)


def _dataset(entry: str, own: DatasetConfig) -> DatasetConfig:
    """A file is read as the run's own training file would be, by `dataset.columns` and the like."""
    shared = own.model_dump(include={"seed", "train_fraction"})
    if entry in _NAMES and entry != "file":
        return validated(DatasetConfig, {**shared, "name": entry, "kind": own.kind})
    prefix, colon, rest = entry.partition(":")
    name, path = (prefix, rest) if prefix in _NAMES and colon and rest else ("file", entry)
    layout = own.model_dump(include=set(QuestionFormat.model_fields))
    return validated(DatasetConfig, {**shared, **layout, "name": name, "path": Path(path)})
