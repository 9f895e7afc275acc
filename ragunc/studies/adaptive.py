"""When should the model retrieve at all? (Moskvoretskii et al.)"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ragunc.config import RunConfig
from ragunc.engine.scheduler import Engine
from ragunc.metrics.policy_summary import summarise_policy
from ragunc.pipelines import baselines
from ragunc.pipelines.choice_kit import ChosenOption
from ragunc.pipelines.signals import raw_confidence
from ragunc.studies import alarms
from ragunc.studies.bench import Attempt, Bench, Policy
from ragunc.studies.confidence import confidence_metrics, few_questions, out_of_fold_confidence
from ragunc.studies.end_to_end import EndToEnd
from ragunc.studies.grading import answer_columns, question_columns
from ragunc.studies.recall import ranking_metrics
from ragunc.studies.study import Findings, passage_table

RESULT_VERSION = 3


class AdaptiveStudy:
    def __init__(self, config: RunConfig) -> None:
        self.config = config
        self.bench = Bench(config, retrieves=config.pipeline.retrieves)
        if config.pipeline.target is None:
            from ragunc.studies.gated import Gated

            self.policy: Policy = Gated(self.bench)
        else:
            self.policy = EndToEnd(self.bench)
        self.backends = {**self.bench.backends, **self.policy.backends}
        self.labels = {**self.bench.labels, **self.policy.labels}
        self.identity = {"adaptive": RESULT_VERSION, **self.bench.identity, "policy": self.policy.identity}
        self.identity["bins"] = [config.metrics.bins, config.metrics.bin_centres]

    def run(self, engine: Engine) -> Findings:
        bench, test = self.bench, self.bench.test
        asked = [*bench.train, *test] if self.policy.trains else test
        bench.require_fit(engine, asked)
        references = {"never": bench.attempt(engine, "closed-book", test, baselines.never)}
        if bench.retrieval:
            references["always"] = bench.attempt(engine, "with retrieval", test, baselines.always)
        verdicts = self.policy.run(engine, references["never"], references.get("always", []))

        attempts = verdicts.attempts
        bench.require_grades(*((test, each) for each in (attempts, *references.values())))
        final = bench.grade(engine, test, attempts)
        graded = {name: bench.grade(engine, test, each) for name, each in references.items()}
        confidence = verdicts.confidence
        if confidence is None:
            confidence = out_of_fold_confidence(test, attempts, final, self.config.seed)
            verdicts.warnings += few_questions(len(test))
        columns = _cost_columns(attempts) | {"confidence": confidence.tolist()}
        if self.config.pipeline.target is None:  # An arbiter's passages stay on record where it sets them aside.
            columns["passage_ids"] = [[passage.id for passage in attempt.retrieved] for attempt in attempts]
        # A gate's searches are Always's, so its recall is the retriever's own, whichever questions it picks.
        if self.config.pipeline.target:
            ranking, ranking_warnings = self._ranking(attempts)
        else:
            ranking, ranking_warnings = bench.once("ranking", lambda: self._ranking(references["always"]))
        scored = any(not math.isnan(value) for value in columns["uncertainty"])
        metrics = summarise_policy(
            self.config.seed,
            final=final,
            **graded,
            retrieved=columns["retrieved"],
            uncertainty=columns["uncertainty"] if scored or self.policy.adaptive else None,
            knows=columns["knows"],
            per_question={name: columns[column] for name, column in _AVERAGED.items()} | ranking,
        )
        by_prefix = {"": (attempts, final), **{f"{name}_": (references[name], graded[name]) for name in graded}}
        metrics |= confidence_metrics(confidence, by_prefix, self.config)
        predictions = question_columns(test) | answer_columns(_texts(attempts), final) | columns | verdicts.columns
        for name, reference in references.items():
            predictions |= answer_columns(_texts(reference), graded[name], f"{name}_")
        warnings = [
            *bench.dataset.warnings,
            *(bench.retrieval.warnings if bench.retrieval else ()),
            *bench.once(("grader warnings", *asked), lambda: list(bench.grader.warnings(asked))),
            *self._alarms(attempts, references),
            *verdicts.warnings,
            *ranking_warnings,
        ]
        traces = [
            {"id": question.id, "steps": attempt.trace, "stopped": attempt.answer.stopped}
            for question, attempt in zip(test, attempts, strict=True)
        ]
        shown = passage_table(passage for a in attempts for passage in (*a.retrieved, *a.answer.passages))
        return Findings(
            predictions, metrics | verdicts.metrics, warnings, shown | verdicts.tables, traces, verdicts.files
        )

    def _ranking(self, searches: list[Attempt]) -> tuple[dict[str, list[float]], list[str]]:
        hits = [attempt.retrieved if attempt.cost.retriever_calls else None for attempt in searches]
        return ranking_metrics(self.bench.test, hits, self.config.top_k)

    def _alarms(self, attempts: list[Attempt], references: dict[str, list[Attempt]]) -> list[str]:
        name, gates = self.config.pipeline.name, self.config.pipeline.target is None
        # A gate's answers are the two references', which are checked already.
        conditions = references if gates else {**references, name: attempts}
        raised = [
            f"{_CONDITIONS.get(condition, f'In {condition}')}, {text}"
            for condition, tried in conditions.items()
            for text in (
                *alarms.empty_answers(_texts(tried)),
                *self._choice_alarms(tried),
                *alarms.cut_prompts([attempt.cost.cut_prompts for attempt in tried]),
                *alarms.unknown_tokens([attempt.cost.unknown_tokens for attempt in tried]),
                *(alarms.no_passages([attempt.retrieved for attempt in tried]) if condition == "always" else ()),
            )
        ]
        if self.policy.adaptive:
            decisions = [attempt.cost.retriever_calls > 0 and not attempt.answer.knows for attempt in attempts]
            fitted = gates or "fit_on" in self.policy.labels
            decider = "The arbiter's gate" if gates and name == "arbiter" else f"pipeline={name}"
            raised += [f"{decider} {text}" for text in alarms.no_decision(decisions, fitted=fitted)]
        return raised

    def _choice_alarms(self, attempts: Sequence[Attempt]) -> Iterator[str]:
        if choices := [attempt.answer.choice for attempt in attempts if isinstance(attempt.answer, ChosenOption)]:
            labels: list[Any] = [question.label for question in self.bench.test]
            yield from alarms.dominant_letter([choice.index for choice in choices], labels)
            if self.config.scoring == "letters":
                yield from alarms.little_letter_mass([choice.option_mass for choice in choices])
            yield from alarms.unlisted_options([choice.unlisted_options for choice in choices])


_CONDITIONS = {"never": "Closed-book", "always": "With retrieval"}
_AVERAGED = {
    "lmc": "lm_calls",
    "lmc_paper": "lm_calls_paper",
    "rc": "retriever_calls",
    **{name: name for name in ("sequences", "prompt_tokens", "generated_tokens", "judge_calls")},
}


def _texts(attempts: Sequence[Attempt]) -> list[str]:
    return [attempt.answer.text for attempt in attempts]


def _cost_columns(attempts: Sequence[Attempt]) -> dict[str, list[Any]]:
    rows = []
    for attempt in attempts:
        answer, cost = attempt.answer, attempt.cost
        rows.append(
            {
                "retrieved": cost.retriever_calls > 0,
                "passage_ids": [passage.id for passage in answer.passages],
                "raw_confidence": raw_confidence(answer),
                "uncertainty": float(answer.uncertainty),
                "knows": cost.retriever_calls == 0 if answer.knows is None else bool(answer.knows),
                "stopped": answer.stopped,
                "lm_calls_paper": float(cost.lm_calls if answer.lmc_paper is None else answer.lmc_paper),
                **cost.model_dump(),
            }
        )
    return {name: [row[name] for row in rows] for name in rows[0]}
