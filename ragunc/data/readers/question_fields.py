"""Which field of a row holds what, by the user's word or by the names in common use."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from ragunc.data.config import QuestionColumns
from ragunc.data.readers.evidence import GOLD_ID_NAMES
from ragunc.data.readers.literals import unpacked
from ragunc.data.readers.options import option_columns
from ragunc.data.readers.rows import ID_NAMES, Cell, Row, field_name, shown
from ragunc.errors import UserError

INDEX_NAMES = ("answer_idx", "answer_index", "correct_index", "cop")
_LIST_NAMES = (
    "answers", "golden_answers", "gold_answers", "correct_answers", "accepted_answers", "reference", "references",
)  # fmt: skip
# Where a row has several of these, they must agree.
_ANSWER_NAMES = (
    *INDEX_NAMES, "answer_key", "answerkey", "answer_letter", "correct_option", "correct_choice", "correct_answer",
    "correctanswer", "right_answer", "gold_answer", "expected_answer", "reference_answer", "ground_truth",
    "final_decision", "answer", *_LIST_NAMES,
)  # fmt: skip
# These have other meanings too, so they count only where none of the above is there.
FALLBACK_ANSWER_NAMES = (
    "answers_objects", "answer_objects", "metadata.answer", "metadata.answers", "answer_text", "correct", "gold",
    "label", "target", "key", "solution",
)  # fmt: skip
_QUESTION_NAMES = ("question.stem", "question", "question_text", "questiontext", "questions", "query", "stem")
_FALLBACK_QUESTION_NAMES = ("prompt", "input", "q", "text")
_NUMBERED_ANSWER = re.compile(r"answer_?\d+")
_EXPLANATION_NAMES = ("explanation", "exp", "rationale")


@dataclass(frozen=True)
class Fields:
    id: str | None
    question: str | None
    options: tuple[str, ...]
    answers: tuple[str, ...]
    """The answer's field, then any others that must agree with it."""
    aliases: tuple[str, ...]
    """Fields with more accepted answers to an open question."""
    explanation: str | None
    gold_ids: str | None

    @property
    def numbered(self) -> tuple[str, ...]:
        return tuple(filter(_NUMBERED_ANSWER.fullmatch, self.aliases))


def is_question_record(names: Collection[str], columns: QuestionColumns) -> bool:
    """Whether these could be the names in a header: one is the question's, or an id's beside an answer's."""
    if columns.question:
        stated = field_name(columns.question)
        if not stated.isdecimal():
            return stated in names or stated.split(".")[0] in names
    answered = any(name in names for name in (*_ANSWER_NAMES, *FALLBACK_ANSWER_NAMES, "a", "answer_1", "answer1"))
    answered = answered or (columns.answer is not None and field_name(columns.answer) in names)
    return answered and any(name in names for name in (*_QUESTION_NAMES, *_FALLBACK_QUESTION_NAMES, *ID_NAMES))


def check_stated(rows: list[Row], columns: QuestionColumns) -> None:
    for key, stated in columns.model_dump(exclude_none=True).items():
        for name in [stated] if isinstance(stated, str) else stated:
            if not any(row.has(field_name(name)) for row in rows):
                raise UserError(
                    f"{rows[0].where}: no field {shown(name)} among {rows[0].listing()}: correct dataset.columns.{key}."
                )


def fields_of(row: Row, columns: QuestionColumns) -> Fields:
    def chosen(stated: str | None, usual: tuple[str, ...]) -> str | None:
        return field_name(stated) if stated else row.first(usual)

    stated_options = (columns.options,) if isinstance(columns.options, str) else columns.options
    options = option_columns(row) if stated_options is None else tuple(map(field_name, stated_options))
    question = chosen(columns.question, (*_QUESTION_NAMES, *_FALLBACK_QUESTION_NAMES))

    def present(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if row.has(name) and name not in options)

    usual = present(_ANSWER_NAMES) or present((*FALLBACK_ANSWER_NAMES, *(() if options else ("a",))))
    answers = (field_name(columns.answer),) if columns.answer else usual
    numbered = tuple(filter(_NUMBERED_ANSWER.fullmatch, row.fields))
    # answer_1, answer_2 and so on are options beside a field that picks one, and otherwise all accepted.
    if numbered and not answers and set(options) <= set(numbered):
        answers, options = numbered[:1], ()
    aliases = () if columns.answer else ("answer_aliases", "aliases", *numbered)
    explanation, gold_ids = chosen(columns.explanation, _EXPLANATION_NAMES), chosen(columns.gold_ids, GOLD_ID_NAMES)
    return Fields(chosen(columns.id, ID_NAMES), question, options, answers, aliases, explanation, gold_ids)


def answer_texts(row: Row, name: str) -> tuple[str, ...]:
    """Every answer in a field: one text, a list, or the objects of SQuAD, TriviaQA and IRCoT."""
    value = row.get(name)
    if isinstance(value, Cell):
        return (row.text(name),)
    plural = name in _LIST_NAMES or name.endswith(("_objects", "aliases"))
    # An answer such as [1, 2] stays text, unless the column's name or the quotes inside say that it is a list.
    if isinstance(value, str) and not row.bare and (plural or (not row.typed and ("'" in value or '"' in value))):
        value = unpacked(value)
        if isinstance(value, str) and value.lstrip().startswith(("['", '["')):
            raise row.error(f"{name} is {shown(value)}, a list that can't be read: write it as JSON")
        if isinstance(value, str) and plural and not row.typed:
            value = value.split("|")
    pending, texts = [value], []
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            named = {str(key).lower(): inner for key, inner in item.items()}
            if any(named.get(flag) in (False, "false") for flag in ("correct", "is_correct", "iscorrect")):
                raise row.error(f"{name} lists wrong answers too: call it options, and give the right one as answer")
            pending += [named[key] for key in ("aliases", "spans", "value", "text") if key in named]
        elif isinstance(item, list):
            pending += reversed(item)
        else:
            texts.append(row.as_text(item, name))
    return tuple(dict.fromkeys(filter(None, texts)))
