"""Each answer's calibrated probability of being right, and how well it and the model's own probability hold up."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ragunc.config import RunConfig
from ragunc.data.records import Question
from ragunc.data.splits import wording
from ragunc.gates.confidence import cross_fitted
from ragunc.metrics.bootstrap import Bootstrap, Summary, flatten
from ragunc.metrics.inputs import Flags, Floats
from ragunc.metrics.policy_summary import Grades
from ragunc.metrics.self_knowledge import calibration_errors, is_right, summarise_confidence
from ragunc.pipelines.signals import as_columns, lone_signals, raw_confidence
from ragunc.studies.bench import Attempt

FEWEST_QUESTIONS = 50


def out_of_fold_confidence(
    questions: Sequence[Question], attempts: Sequence[Attempt], grades: Grades, seed: int
) -> Floats:
    """For a pipeline that answers no training questions: each is calibrated by the other test questions."""
    signals = as_columns([lone_signals(attempt.answer) for attempt in attempts])
    groups = [repr(wording(question)) for question in questions]
    return cross_fitted(signals, is_right(grades.correct), "empty", groups, seed)


def confidence_metrics(
    confidence: Floats, graded: Mapping[str, tuple[Sequence[Attempt], Grades]], config: RunConfig
) -> Summary:
    """`graded` holds each policy's attempts and grades by the prefix of its metrics; the run's own has none."""
    binning = config.metrics.bins, config.metrics.bin_centres
    summary = summarise_confidence(confidence, is_right(graded[""][1].correct), config.seed, *binning)
    bootstrap = Bootstrap(len(confidence), config.seed)
    for prefix, (attempts, grades) in graded.items():
        raw = np.array([raw_confidence(attempt.answer) for attempt in attempts])
        summary |= flatten(calibration_errors(raw, is_right(grades.correct), bootstrap, *binning), f"{prefix}raw_")
    return summary


def abstention_metrics(abstained: Flags, grades: Grades, seed: int) -> Summary:
    bootstrap = Bootstrap(len(grades), seed)
    given = np.where(abstained, np.nan, grades.correct)
    return flatten({"abstention_rate": bootstrap.mean(abstained), "selective_accuracy": bootstrap.mean(given)})


def few_questions(count: int) -> Iterator[str]:
    if count < FEWEST_QUESTIONS:
        yield f"Confidence is calibrated on only {count} questions, so it is rough: use {FEWEST_QUESTIONS} or more."
