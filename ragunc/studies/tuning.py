"""Choosing a pipeline's threshold by running it on training questions.

A threshold changes what a pipeline goes on to write and retrieve, so each candidate is really run. Whatever two
candidates do alike comes from the cache.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from ragunc.engine.scheduler import Engine
from ragunc.errors import UserError
from ragunc.pipelines.config import PipelineConfig
from ragunc.plugins import parameters
from ragunc.studies.bench import Attempt, Bench, Verdicts
from ragunc.studies.sources import Source


@dataclass(frozen=True)
class Trial:
    threshold: float
    accuracy: float
    retriever_calls: float


class Tuning:
    def __init__(self, bench: Bench, sources: Sequence[Source]) -> None:
        self.bench, self.sources = bench, sources
        self.config: PipelineConfig = bench.config.pipeline
        self.pipeline, self.parameters = self.config.declared, dict(self.config.parameters)
        self.identity: dict[str, Any] = {"fit_candidates": self.config.fit_candidates}
        self._sign = -1 if self.pipeline.thresholds_certainty else 1
        if not isinstance(self.parameters["threshold"], float | int):
            raise UserError("pipeline.fit_on starts from pipeline.threshold: set that to a number.")

    def run(self, engine: Engine) -> Verdicts:
        configured = float(self.parameters["threshold"])
        tried = {configured: self._try(engine, configured)}
        uncertainties = [attempt.answer.uncertainty for attempt in tried[configured]]
        scores = [self._sign * value + 0.0 for value in uncertainties if np.isfinite(value)]
        if not scores:
            raise UserError(
                f"pipeline={self.config.name} scored no training question, so no threshold can be fitted: have it "
                "return an Answer with an uncertainty, or set pipeline.fit_on=null."
            )
        grid = candidates(scores, self.config.fit_candidates, self._accepts)
        tried |= {threshold: self._try(engine, threshold) for threshold in grid if threshold != configured}
        questions = [question for source in self.sources for question in source.questions]
        self.bench.require_grades(*((questions, attempts) for attempts in tried.values()))
        trials = [
            Trial(
                threshold,
                fmean(self.bench.grade(engine, questions, tried[threshold]).correct),
                fmean(attempt.cost.retriever_calls for attempt in tried[threshold]),
            )
            for threshold in sorted(tried)
        ]
        best = max(trials, key=lambda trial: (trial.accuracy, -trial.retriever_calls, self._sign * trial.threshold))

        rows = [{**asdict(trial), "chosen": trial is best} for trial in trials]
        return Verdicts(
            self.bench.attempt(engine, self.config.name, self.bench.test, self._at(best.threshold)),
            metrics={"fit_threshold": best.threshold, "fit_accuracy": best.accuracy, "fit_n": len(uncertainties)},
            tables={"thresholds": {name: [row[name] for row in rows] for name in rows[0]}},
        )

    def _try(self, engine: Engine, threshold: float) -> list[Attempt]:
        return [
            attempt
            for source in self.sources
            for attempt in source.attempt(engine, f"threshold {threshold:.3g}", source.questions, self._at(threshold))
        ]

    def _at(self, threshold: float) -> partial[Any]:
        return partial(self.pipeline, **{**self.parameters, "threshold": threshold})

    def _accepts(self, threshold: float) -> bool:
        try:
            parameters(self.pipeline.function, {**self.parameters, "threshold": threshold}, "pipeline")
        except UserError:
            return False
        return True


def candidates(scores: Sequence[float], count: int, accepts: Callable[[float], bool]) -> list[float]:
    """A threshold beyond each end of the scores, and up to `count` at their quantiles.

    Those lie midway between neighbouring scores, so it doesn't matter on which side a method puts an equal score. An
    end that is out of the method's range gives way to the last score itself.
    """
    distinct, counts = np.unique(scores, return_counts=True)
    cuts = (distinct[:-1] + distinct[1:]) / 2
    if len(cuts) > count:
        below = counts.cumsum()[:-1] / len(scores)
        cuts = cuts[[np.abs(below - level / (count + 1)).argmin() for level in range(1, count + 1)]]
    margin = (np.ptp(distinct) or 1.0) / (2 * len(distinct))
    ends = [
        end + beyond if accepts(float(end + beyond)) else end
        for end, beyond in ((distinct[0], -margin), (distinct[-1], margin))
    ]
    return sorted(filter(accepts, {float(threshold) for threshold in (*cuts, *ends)}))
