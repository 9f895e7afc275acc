"""What the adaptive and the evaluate study both report about graded answers."""

from collections.abc import Iterator, Sequence
from typing import Any

from ragunc.data.records import Question
from ragunc.errors import some
from ragunc.gates.outcomes import Features
from ragunc.metrics.answers import Normalisation, empty_references
from ragunc.metrics.policy_summary import Grades


def question_columns(questions: Sequence[Question]) -> dict[str, list[Any]]:
    return {
        "id": [question.id for question in questions],
        "question": [question.text for question in questions],
        "answers": [list(question.answers) for question in questions],
    }


def answer_columns(texts: Sequence[str], grades: Grades, prefix: str = "") -> dict[str, list[Any]]:
    columns = {
        "prediction": list(texts),
        "correct": (grades.correct == 1).tolist(),
        "em": grades.em.tolist(),
        "f1": grades.f1.tolist(),
    }
    return {prefix + name: cells for name, cells in columns.items()}


def score_columns(features: Features) -> dict[str, list[Any]]:
    return {f"ue_{name}": values.tolist() for name, values in features.items()}


def reference_warnings(questions: Sequence[Question], normalisation: Normalisation) -> Iterator[str]:
    if ids := [question.id for question in questions if empty_references(question.answers, normalisation)]:
        yield (
            f"Question {some(ids)} has a reference that normalises to nothing, so In-Accuracy counts any answer as "
            "right, as the published scores do."
        )
