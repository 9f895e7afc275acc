"""The passages that support an answer, in the ways that published sets record them."""

from collections.abc import Iterator
from typing import Any

from ragunc.data.readers.literals import unpacked
from ragunc.data.readers.rows import Cell, Row, shown
from ragunc.data.records import Passage

GOLD_ID_NAMES = ("gold_passage_ids", "gold_ids", "gold_passage_id", "gold_id", "pmid")


def read_gold(row: Row, question_id: str, ids_column: str | None) -> tuple[tuple[str, ...], tuple[Passage, ...]]:
    """Gold ids and gold passages. Where there are both, they are the same passages in the same order."""
    found = [
        (row.as_text(id_, "a passage's id"), row.as_text(title, "a title"), row.as_text(text, "a passage"))
        for id_, title, text in _passages(row, question_id)
    ]
    found = [entry for entry in dict.fromkeys(found) if entry[2]]
    ids = _ids(row, ids_column) or tuple(id_ for id_, _, _ in found if all(entry[0] for entry in found))
    if ids and len(ids) != len(found):
        return ids, ()
    names = ids or [f"{question_id}:gold-{number}" for number in range(len(found))]
    return ids, tuple(Passage(name, title, text) for name, (_, title, text) in zip(names, found, strict=True))


def _ids(row: Row, column: str | None) -> tuple[str, ...]:
    if not column:
        return ()
    value = unpacked(row.get(column))
    if isinstance(value, Cell):
        return (row.identifier(column),)
    if not isinstance(value, list):
        value = row.as_text(value, column).replace(";", "|").replace(",", "|").split("|")
    return tuple(dict.fromkeys(filter(None, (row.as_text(item, column) for item in value))))


def _passages(row: Row, question_id: str) -> Iterator[tuple[Any, Any, Any]]:
    """Id, title and text."""
    if row.has("final_decision"):  # PubMedQA, whose ids are its abstracts' too
        context = unpacked(row.get("contexts") or row.get("context"))
        yield question_id, "", _joined(row, context.get("contexts") if isinstance(context, dict) else context)
    elif facts := row.first(("supporting_facts", "metadata.supporting_facts")):  # HotpotQA, 2Wiki
        context = dict(_pairs(row, facts.replace("supporting_facts", "context")))
        for title in dict.fromkeys(title for title, _ in _pairs(row, facts)):
            yield None, title, _joined(row, context.get(title))
    elif name := row.first(("positive_ctxs", "ctxs", "paragraphs", "contexts", "context", "gold_passage")):
        value = unpacked(row.get(name))
        if isinstance(value, str) and name in ("context", "gold_passage"):  # SQuAD
            yield None, row.get("title"), value
        for item in value if isinstance(value, list) else ():  # DPR, MuSiQue, IRCoT
            if isinstance(item, dict) and (name == "positive_ctxs" or item.get("isgold") or item.get("is_supporting")):
                text = item.get("text", item.get("paragraph_text"))
                yield item.get("passage_id", item.get("psg_id")), item.get("title"), text


def _pairs(row: Row, name: str) -> list[tuple[str, Any]]:
    """HotpotQA lists [title, value] pairs, and the hub stores the same as a list of titles and a list of values."""
    value = unpacked(row.get(name)) or []
    try:
        if isinstance(value, dict):
            [values] = (column for key, column in value.items() if key != "title")
            value = zip(value["title"], values, strict=True)
        return [(row.as_text(title, "a title"), second) for title, second in value]
    except (KeyError, TypeError, ValueError) as error:
        raise row.error(f"{name} is {shown(row.get(name))}: write it as HotpotQA does, or rename it") from error


def _joined(row: Row, sentences: Any) -> Any:
    if not isinstance(sentences, list):
        return sentences
    return " ".join(filter(None, (row.as_text(sentence, "a sentence") for sentence in sentences)))
