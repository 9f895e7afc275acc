"""The policy that answers closed-book, and retrieves only where a classifier distrusts that answer's scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ragunc.data.records import Question
from ragunc.data.splits import wording
from ragunc.engine.ledger import Cost
from ragunc.engine.scheduler import Engine
from ragunc.errors import UserError
from ragunc.gates.fitting import check_classifier, fit_gate
from ragunc.gates.oracle import oracle_choice
from ragunc.gates.outcomes import Features, Outcomes
from ragunc.metrics.policy_summary import Grades
from ragunc.pipelines import baselines
from ragunc.studies import alarms
from ragunc.studies.bench import Attempt, Bench, Verdicts
from ragunc.studies.grading import importance_metrics, oracle_metrics, outcome_table, score_columns
from ragunc.uncertainty.scorer import Scored, Scorer, Subject

RESULT_VERSION = 1


class Gated:
    trains = True
    adaptive = True

    def __init__(self, bench: Bench) -> None:
        self.bench, config = bench, bench.config
        tested = {wording(question) for question in bench.dataset.splits(None).test}
        self.train = [question for question in bench.train if wording(question) not in tested]
        if not self.train:
            raise UserError("A gate needs training questions that are not also tested: set dataset.train_path to some.")
        self.scorer = Scorer(
            config.ue, config.judges, bench.model, seed=config.seed, device=config.device, cache_dir=config.cache_dir
        )
        check_classifier(config.classifier, len(self.scorer.names))
        self.backends = self.scorer.backends
        self.labels = {"pipeline": "gated", "ue": config.ue.name, "classifier": config.classifier.name}
        self.identity: dict[str, Any] = {
            "gated": RESULT_VERSION,
            "scores": self.scorer.identity,
            "classifier": config.classifier.identity,
        }

    def run(self, engine: Engine, never: list[Attempt], always: list[Attempt]) -> Verdicts:
        bench, classifier, seed = self.bench, self.bench.config.classifier, self.bench.config.seed
        train_never = bench.attempt(engine, "closed-book, training", self.train, baselines.never)
        train_always = bench.attempt(engine, "with retrieval, training", self.train, baselines.always)
        scored = self.scorer.score(engine, self._subjects(self.train, train_never), self._subjects(bench.test, never))

        train_grades = bench.grade(self.train, train_never), bench.grade(self.train, train_always)
        # A density method's own training questions look typical to it, so their scores would mislead the classifier.
        rows = np.flatnonzero([question.id not in scored.reserved for question in self.train])
        train = _outcomes(self.train, scored, *train_grades).take(rows)
        gate = fit_gate(train, classifier, seed, groups=[repr(wording(self.train[row])) for row in rows])

        features = _features(bench.test, scored)
        retrieved, uncertainty = gate.retrieve(features), gate.uncertainty(features)
        attempts = [
            _decided(never[row], always[row], scored.costs[question.id], bool(retrieved[row]), float(uncertainty[row]))
            for row, question in enumerate(bench.test)
        ]

        # The decisions are made. Only from here on are the test questions graded.
        test_grades = bench.grade(bench.test, never), bench.grade(bench.test, always)
        metrics = {"n_train": len(train), **importance_metrics(gate.importances), **gate.metrics}
        if classifier.name == "best":
            oracle = oracle_choice(train, _outcomes(bench.test, scored, *test_grades), classifier, seed)
            metrics |= oracle_metrics(oracle.decisions[oracle.classifier], *test_grades, seed)
        splits = ["density" if question.id in scored.reserved else "train" for question in self.train]
        table = outcome_table(
            (splits, self.train, _features(self.train, scored), *train_grades),
            (["test"] * len(bench.test), bench.test, features, *test_grades),
        )
        return Verdicts(
            attempts,
            warnings=[
                *_training_alarms(train_never, train_always),
                *scored.warnings,
                *gate.warnings,
                *gate.score_warnings(features),
            ],
            metrics=metrics,
            columns={**score_columns(features), "classifier": [gate.classifier] * len(attempts)},
            tables={"outcomes": table},
        )

    def _subjects(self, questions: Sequence[Question], closed_book: Sequence[Attempt]) -> list[Subject]:
        subjects = []
        for question, attempt in zip(questions, closed_book, strict=True):
            kit = self.bench.kit(question)
            assert attempt.answer.generation is not None
            subjects.append(Subject(question.id, question.text, kit.request(kit.prompt()), attempt.answer.generation))
        return subjects


def _training_alarms(never: Sequence[Attempt], always: Sequence[Attempt]) -> list[str]:
    raised = [
        *alarms.empty_answers([attempt.answer.text for attempt in (*never, *always)]),
        *alarms.cut_prompts([a.cost.cut_prompts + b.cost.cut_prompts for a, b in zip(never, always, strict=True)]),
    ]
    return [f"In training, {text}" for text in raised]


def _features(questions: Sequence[Question], scored: Scored) -> Features:
    return {name: np.array([by_id.get(q.id, np.nan) for q in questions]) for name, by_id in scored.values.items()}


def _outcomes(questions: Sequence[Question], scored: Scored, never: Grades, always: Grades) -> Outcomes:
    return Outcomes([q.id for q in questions], _features(questions, scored), never.correct, always.correct)


def _decided(closed_book: Attempt, rag: Attempt, scoring: Cost, retrieve: bool, uncertainty: float) -> Attempt:
    """What a deployed gate would have done and paid: the RAG answer costs nothing where it is not asked for."""
    decision = {"event": "gate", "uncertainty": uncertainty, "retrieve": retrieve}
    cost, trace = closed_book.cost + scoring, [*closed_book.trace, decision]
    if not retrieve:
        return Attempt(replace(closed_book.answer, uncertainty=uncertainty, lmc_paper=1), cost, trace, [])
    answer = replace(rag.answer, uncertainty=uncertainty, lmc_paper=2)
    return Attempt(answer, cost + rag.cost, [*trace, *rag.trace], rag.retrieved)
