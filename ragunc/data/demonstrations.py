"""Worked examples for few-shot prompts, read from any kind of table."""

from dataclasses import dataclass
from pathlib import Path

from ragunc.data.readers.formats import DATA_SUFFIXES, read_rows
from ragunc.data.readers.literals import unpacked
from ragunc.data.readers.locate import locate
from ragunc.data.readers.rows import Row, Wanted
from ragunc.data.records import Passage
from ragunc.errors import UserError

_FIELDS = ("question", "answer", "reasoning", "passages")


@dataclass(frozen=True)
class Demonstration:
    question: str
    reasoning: str
    answer: str
    passages: tuple[Passage, ...]


def read_demonstrations(path: Path) -> tuple[Demonstration, ...]:
    wanted = Wanted(lambda names: "question" in names and "answer" in names)
    examples = tuple(_example(row) for file in locate(path, DATA_SUFFIXES).paths for row in read_rows(file, wanted))
    if not examples:
        raise UserError(f"{path} holds no demonstration: give each a question and an answer.")
    return examples


def _example(row: Row) -> Demonstration:
    row.check()
    # On one line each, because the model imitates them and a line break ends its answer.
    question, answer, reasoning = (" ".join(row.text(name).split()) for name in _FIELDS[:3])
    if not question or not answer:
        raise row.error("a demonstration needs a question and an answer: fill in both")
    strays = [name for name in row.fields if name not in (*_FIELDS, "id") and row.get(name)]
    if strays and not row.has("reasoning"):
        raise row.error(f"{strays[0]} would go unused: if it is the reasoning, name it so; otherwise remove it")
    listed = unpacked(row.get("passages")) or []
    passages = []
    for entry in listed if isinstance(listed, list) else [listed]:
        title, text = (entry.get("title"), entry.get("text")) if isinstance(entry, dict) else ("", entry)
        if not row.as_text(text, "passages"):
            raise row.error("a passage has no text: write each as a text, or with the fields title and text")
        passages.append(Passage("", row.as_text(title, "passages"), row.as_text(text, "passages")))
    return Demonstration(question, reasoning, answer, tuple(passages))
