"""The policies that answer closed-book, and retrieve only where a classifier distrusts that answer's scores.

`gated` then gives the RAG answer. `arbiter` scores that one too, and keeps whichever is likelier to be right.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ragunc.data.records import Question
from ragunc.data.splits import wording
from ragunc.engine.ledger import Cost
from ragunc.engine.scheduler import Engine
from ragunc.errors import UserError
from ragunc.files import digest
from ragunc.gates.arbiter import Rulings, fit_choice, fit_confidence
from ragunc.gates.fitting import check_classifier, fit_gate
from ragunc.gates.oracle import oracle_choice
from ragunc.gates.outcomes import Features, Outcomes
from ragunc.metrics.inputs import Flags, Floats
from ragunc.metrics.policy_summary import Grades, gated, summarise_rival
from ragunc.metrics.self_knowledge import is_right, risk_coverage
from ragunc.pipelines import baselines
from ragunc.pipelines.signals import as_columns, closed_book_signals, rag_signals
from ragunc.studies import alarms
from ragunc.studies.bench import Attempt, Bench, Verdicts
from ragunc.studies.confidence import abstention_metrics, few_questions
from ragunc.studies.export import FORMAT_VERSION, gate_files
from ragunc.studies.grading import importance_metrics, oracle_metrics, outcome_table, score_columns
from ragunc.studies.needed import counting_reserved, file_size_advice
from ragunc.studies.scoring import open_scorer, scores_of, subject_of
from ragunc.uncertainty.scorer import Scored

RESULT_VERSION = 3


@dataclass(frozen=True)
class _Split:
    """Questions, each answered both ways."""

    questions: Sequence[Question]
    never: Sequence[Attempt]
    always: Sequence[Attempt]

    def features(self, scored: Scored) -> Features:
        return as_columns([scores_of(question.id, scored) for question in self.questions])

    def outcomes(self, scored: Scored, never: Grades, always: Grades) -> Outcomes:
        return Outcomes([q.id for q in self.questions], self.features(scored), never.correct, always.correct)

    def signals(self, scored: Scored, rag_scored: Scored | None) -> Features:
        rows = [
            closed_book_signals(never.answer, scores_of(question.id, scored))
            | rag_signals(always.answer, scores_of(question.id, rag_scored), never.answer)
            for question, never, always in zip(self.questions, self.never, self.always, strict=True)
        ]
        return as_columns(rows)


class Gated:
    trains = True
    adaptive = True

    def __init__(self, bench: Bench) -> None:
        self.bench, config = bench, bench.config
        self.chooses = config.pipeline.name == "arbiter"
        tested = {wording(question) for question in bench.dataset.splits(None).test}
        self.train = [question for question in bench.train if wording(question) not in tested]
        if not self.train:
            raise UserError("A gate needs training questions that are not also tested: set dataset.train_path to some.")
        self.scorer = open_scorer(config, bench.model, multiple_choice=bench.multiple_choice)
        check_classifier(config.classifier, len(self.scorer.names))
        self.backends = self.scorer.backends
        self.labels = {"pipeline": config.pipeline.name, "ue": config.ue.name, "classifier": config.classifier.name}
        self.identity: dict[str, Any] = {
            config.pipeline.name: RESULT_VERSION,
            "scores": self.scorer.identity,
            "classifier": config.classifier.identity,
            "abstain_below": config.pipeline.abstain_below,
            "export": FORMAT_VERSION,
        }

    def run(self, engine: Engine, never: list[Attempt], always: list[Attempt]) -> Verdicts:
        bench, classifier, seed = self.bench, self.bench.config.classifier, self.bench.config.seed
        test = _Split(bench.test, never, always)
        train = _Split(
            self.train,
            bench.attempt(engine, "closed-book, training", self.train, baselines.never),
            bench.attempt(engine, "with retrieval, training", self.train, baselines.always),
        )
        bench.require_grades(*((s.questions, attempts) for s in (train, test) for attempts in (s.never, s.always)))
        scored, rag_scored, train_signals, signals = bench.once(
            (
                "scores",
                digest([self.scorer.identity, bench.config.ue.model_dump(mode="json")]),
                self.chooses,
                *self.train,
            ),
            lambda: self._scores_and_signals(engine, train, test),
        )

        train_grades = self._grades(engine, train)
        # A density method's own training questions look typical to it, so their scores would mislead the classifier.
        rows = np.flatnonzero([question.id not in scored.reserved for question in self.train])
        fitting = train.outcomes(scored, *train_grades).take(rows)
        groups = [repr(wording(self.train[row])) for row in rows]
        gate = fit_gate(fitting, classifier, seed, groups=groups)
        gate = counting_reserved(gate) if self.scorer.identity["density"] else gate
        seen = {name: values[rows] for name, values in train_signals.items()}
        right = is_right(fitting.never_correct), is_right(fitting.always_correct)
        arbiter, notes = fit_confidence(seen, *right, bench.config.pipeline.abstain_below), list[str]()
        if self.chooses:
            asked = gate.retrieve(fitting.features) | arbiter.doubts(fitting.features)
            arbiter, notes = fit_choice(arbiter, seen, right, asked, groups, seed)

        features = test.features(scored)
        retrieved = gate.retrieve(features) | arbiter.doubts(features)
        rulings = arbiter.rule(retrieved, signals)
        attempts = _decided(test, scored, rag_scored, gate.uncertainty(features), retrieved, rulings)

        # The decisions are made. Only from here on are the test questions graded.
        test_grades = self._grades(engine, test)
        splits = ["density" if question.id in scored.reserved else "train" for question in self.train]
        table = outcome_table(
            (splits, self.train, train.features(scored), *train_grades),
            (["test"] * len(bench.test), bench.test, features, *test_grades),
        )
        verdicts = Verdicts(
            attempts,
            warnings=[*_training_alarms(train), *scored.warnings, *gate.warnings, *gate.score_warnings(features)],
            metrics={"n_train": len(fitting), **importance_metrics(gate.importances), **gate.metrics},
            columns={**score_columns(features), "classifier": [gate.classifier] * len(attempts)},
            tables={"outcomes": table},
            confidence=rulings.confidence,
            files=gate_files(bench, self.scorer, gate, arbiter),
        )
        verdicts.warnings += [*file_size_advice(gate, bench), *notes, *few_questions(len(fitting))]
        if classifier.name == "best":
            oracle = oracle_choice(fitting, test.outcomes(scored, *test_grades), classifier, seed)
            verdicts.metrics |= oracle_metrics(oracle.decisions[oracle.classifier], *test_grades, seed)
        if rag_scored:
            verdicts.warnings += [f"With retrieval: {warning}" for warning in rag_scored.warnings]
            _add_rulings(verdicts, rulings, retrieved, *test_grades, seed)
        return verdicts

    def _scores_and_signals(
        self, engine: Engine, train: _Split, test: _Split
    ) -> tuple[Scored, Scored | None, Features, Features]:
        scored = self._score(engine, train.never, test.never)
        rag_scored = self._score(engine, train.always, test.always) if self.chooses else None
        return scored, rag_scored, train.signals(scored, rag_scored), test.signals(scored, rag_scored)

    def _score(self, engine: Engine, train: Sequence[Attempt], test: Sequence[Attempt]) -> Scored:
        subjects = [
            [subject_of(q.id, self.bench.kit(q), attempt.answer) for q, attempt in zip(*split, strict=True)]
            for split in ((self.train, train), (self.bench.test, test))
        ]
        return self.scorer.score(engine, *subjects)

    def _grades(self, engine: Engine, split: _Split) -> tuple[Grades, Grades]:
        never, always = (self.bench.grade(engine, split.questions, each) for each in (split.never, split.always))
        return never, always


def _training_alarms(train: _Split) -> list[str]:
    pairs = zip(train.never, train.always, strict=True)
    raised = [
        *alarms.empty_answers([attempt.answer.text for attempt in (*train.never, *train.always)]),
        *alarms.cut_prompts([never.cost.cut_prompts + always.cost.cut_prompts for never, always in pairs]),
    ]
    return [f"In training, {text}" for text in raised]


def _decided(
    test: _Split, scored: Scored, rag_scored: Scored | None, uncertainty: Floats, retrieved: Flags, rulings: Rulings
) -> list[Attempt]:
    """What a deployed gate would have done and paid: the RAG answer costs nothing where it is not asked for."""
    attempts = []
    for row, (question, never, always) in enumerate(zip(test.questions, test.never, test.always, strict=True)):
        score, retrieves, keeps_rag = float(uncertainty[row]), bool(retrieved[row]), bool(rulings.keeps_rag[row])
        answer = replace((always if keeps_rag else never).answer, uncertainty=score, lmc_paper=1 + retrieves)
        cost = never.cost + scored.costs[question.id]
        trace = [*never.trace, {"event": "gate", "uncertainty": score, "retrieve": retrieves}]
        if retrieves:
            cost += always.cost + (rag_scored.costs[question.id] if rag_scored else Cost())
            trace += always.trace
        if rag_scored:
            ruling = {"confidence": float(rulings.confidence[row]), "abstained": bool(rulings.abstained[row])}
            trace.append({"event": "arbiter", "kept": _kept(keeps_rag), **ruling})
        attempts.append(Attempt(answer, cost, trace, always.retrieved if retrieves else []))
    return attempts


def _add_rulings(
    verdicts: Verdicts, rulings: Rulings, retrieved: Flags, never: Grades, always: Grades, seed: int
) -> None:
    final = gated(rulings.keeps_rag, never, always)
    verdicts.metrics |= summarise_rival("gate_", final, gated(retrieved, never, always), seed)
    verdicts.metrics |= abstention_metrics(rulings.abstained, final, seed)
    verdicts.metrics["overruled"] = float((retrieved & ~rulings.keeps_rag).mean())
    verdicts.columns |= {"kept": list(map(_kept, rulings.keeps_rag)), "abstained": rulings.abstained.tolist()}
    curve = risk_coverage(rulings.confidence, is_right(final.correct))
    verdicts.tables["risk_coverage"] = {name: values.tolist() for name, values in curve.items()}


def _kept(keeps_rag: bool) -> str:
    return "rag" if keeps_rag else "closed_book"
