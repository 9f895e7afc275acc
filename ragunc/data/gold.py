"""Whether a retrieved passage is one that supports a question's answer."""

from ragunc.data.records import Passage, Question

# A shorter scrap, such as the tail of a chunked passage, can occur in an unrelated text by chance.
_SHORTEST_EXCERPT = 40


def gold_count(question: Question) -> int:
    return max(len(question.gold_ids), len(question.gold_passages))


def gold_matches(question: Question, passage: Passage) -> set[int]:
    """Which of the question's gold passages, numbered from 0, this passage is, holds, or was cut from.

    A question with both `gold_ids` and `gold_passages` lists them in the same order.
    """
    matches = {n for n, gold_id in enumerate(question.gold_ids) if gold_id in (passage.id, passage.source_id)}
    text = _squeezed(passage.text)
    return matches | {n for n, gold in enumerate(question.gold_passages) if _overlap(text, _squeezed(gold.text))}


def _squeezed(text: str) -> str:
    """Without any whitespace, since publishers differ on whether a space joins sentences."""
    return "".join(text.casefold().split())


def _overlap(first: str, second: str) -> bool:
    shorter, longer = sorted((first, second), key=len)
    return first == second or (len(shorter) >= _SHORTEST_EXCERPT and shorter in longer)
