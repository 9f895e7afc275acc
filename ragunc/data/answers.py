"""Answers, grades and uncertainty scores made elsewhere."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from ragunc.data.readers.formats import DATA_SUFFIXES, read_rows
from ragunc.data.readers.locate import locate
from ragunc.data.readers.rows import ID_NAMES, Row, Wanted, shown
from ragunc.errors import UserError

_PREDICTION_NAMES = ("prediction", "predicted_answer", "final_answer", "model_answer", "pred")
_ANSWER_NAMES = (*_PREDICTION_NAMES, "answer", "response", "output")
_FROM_A_MODEL = re.compile(
    r"(generated|predicted|llm|model|rag|ai|bot|system|(chat)?gpt\w*)_?(answer|response|output|text|prediction)s?"
    r"|(generation|completion|prediction)s?|predicted|generated|reply"
)
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.ASCII)
KEY_PREFIX = "key-"
"""Keeps a spreadsheet from reading the key of a row as a number."""
_GRADE_NAMES = ("grade", "usefulness")
_VERDICTS = dict.fromkeys(("true", "yes", "right", "correct"), 1.0) | dict.fromkeys(
    ("false", "no", "wrong", "incorrect"), 0.0
)


class GradedRow(NamedTuple):
    key: str
    grade: float | None
    file: Path
    where: str


def read_answers(path: str | Path) -> dict[str, str]:
    """From `{id: answer}` JSON, or from records with an id and an answer. An empty answer stays empty."""
    rows = _by_id(Path(path), Wanted(_has_id))
    present = [name for name in _ANSWER_NAMES if any(row.has(name) for row in rows.values())]
    first = next(iter(rows.values()))
    if not present:
        raise first.error(f"no answer among {first.listing()}: name its column answer or prediction")
    # Beside a prediction, a column called "answer" holds the gold answer.
    candidates = [name for name in present if name in _PREDICTION_NAMES] or present
    if candidates == ["answer"]:
        candidates += filter(_FROM_A_MODEL.fullmatch, first.fields)
    if len(candidates) > 1:
        raise first.error(f"{' and '.join(candidates)} could each be the answer: keep one, named prediction")
    for row in rows.values():
        if not row.has(candidates[0]):
            raise row.error(f'no {candidates[0]}: write "" for a question that got no answer')
    return {id_: row.unrounded(candidates[0]) for id_, row in rows.items()}


def read_scores(path: str | Path, passed_over: list[str] | None = None) -> dict[str, dict[str, float]]:
    """Each numeric column but the id, as a score by id. An empty cell is NaN. Other columns join `passed_over`."""
    rows = _by_id(Path(path), Wanted(lambda names: _has_id(names) and len(names) > 1, value="score"))
    names = dict.fromkeys(name for row in rows.values() for name in row.fields)
    # These are the row numbers that pandas writes.
    columns = [
        name for name in names if name not in ID_NAMES and not re.fullmatch(r"(unnamed:_\d+|index|level_0)?", name)
    ]
    # A table of our own holds the grades beside its scores, and those must never be features.
    ours = [name for name in columns if name.startswith("ue_")]
    scores = {name.removeprefix("ue_"): column for name in ours or columns if (column := _numbers(rows, name))}
    if passed_over is not None:
        passed_over += [name for name in ours or columns if name.removeprefix("ue_") not in scores]
    if not scores:
        raise UserError(f"{path} has no column of numbers besides its ids: add a column for each score.")
    return scores


def read_grades(path: str | Path) -> dict[str, float | None]:
    """The grades that a file of answers gives them itself. None for an answer that has none."""
    return {id_: _grade(row) for id_, row in _by_id(Path(path), Wanted(_has_id)).items()}


def read_sheet(path: Path) -> Iterator[GradedRow]:
    """A sheet that a run wrote and a user filled in. Only its keys and grades are read."""
    for row in read_rows(path, Wanted(lambda names: "key" in names and any(n in names for n in _GRADE_NAMES))):
        row.check()
        if row.headerless or not row.has("key"):
            raise UserError(f"{path} has no columns named key and grade: restore them, or set another grader.path.")
        key = row.text("key").lower()
        if key.startswith(KEY_PREFIX):  # Other rows are the user's own, such as a total.
            yield GradedRow(key, _grade(row), path, row.where)


def _grade(row: Row) -> float | None:
    if not (cell := unicodedata.normalize("NFKC", row.stored(name := row.first(_GRADE_NAMES))).lower()):
        return None
    if cell in _VERDICTS:
        return _VERDICTS[cell]
    # At most two decimals after a comma, since "1,000" may be a thousand.
    number = re.sub(r"^(\d),(\d\d?)$", r"\1.\2", cell.removesuffix("%").strip())
    if _NUMBER.fullmatch(number) and 0 <= (grade := float(number) / (100 if cell.endswith("%") else 1)) <= 1:
        return grade
    raise row.error(f"{name} is {shown(row.text(name))}: write 1 (right), 0 (wrong) or a number between, such as 0.5")


def _numbers(rows: dict[str, Row], name: str) -> dict[str, float] | None:
    if any(isinstance(row.fields.get(name), list | dict) for row in rows.values()):
        return None
    cells = {id_: row.stored(name).lower().replace("\N{MINUS SIGN}", "-") for id_, row in rows.items()}
    filled = {id_: cell for id_, cell in cells.items() if cell not in _MISSING}
    if all(rows[id_].delimiter == ";" and "." not in cell for id_, cell in filled.items()):
        filled = {id_: cell.replace(",", ".") for id_, cell in filled.items()}
    # Counting "0,5" and "50%" here gets a column of them refused below, and not passed over as text.
    numeric = sum(bool(_NUMBER.fullmatch(re.sub(r"(?<=\d)[.,'\s](?=\d)|\s*%$", "", c))) for c in filled.values())
    if not filled or 2 * numeric < len(filled):
        return None
    for id_, cell in filled.items():
        if not _NUMBER.fullmatch(cell) or math.isinf(float(cell)):
            problem = f"{name} is {shown(rows[id_].text(name))}, which is not a plain finite number"
            raise rows[id_].error(f"{problem}: write it like 1234.5, or leave it empty")
    return {id_: float(filled[id_]) if id_ in filled else math.nan for id_ in rows}


def _has_id(names: Collection[str]) -> bool:
    return any(name in names for name in ID_NAMES)


def _by_id(path: Path, wanted: Wanted) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for file in locate(path, DATA_SUFFIXES).paths:
        for row in read_rows(file, wanted):
            row.check()
            if not (name := row.first(ID_NAMES)):
                raise row.error(f"no id among {row.listing()}: add a column named id, with the questions' ids")
            if not (id_ := row.identifier(name)):
                raise row.error("the id is empty: fill it in, or remove the row")
            if name == "id" and (other := row.first(("question_id", "qid"))) and row.identifier(other) != id_:
                raise row.error(f"id and {other} differ: keep the one that has the questions' ids")
            if id_ in rows:
                raise row.error(f"the id {shown(id_)} is also at {rows[id_].where}: keep one row per question")
            rows[id_] = row
    if not rows:
        raise UserError(f"{path} has no rows: give a file with a row per question.")
    return rows
