"""Retrieve only when samples disagree with the closed-book answer."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

from ragunc import Answer, Kit


def agreement(kit: Kit, *, samples: int, threshold: float) -> Generator[Any, Any, Answer]:
    answer = yield from kit.answer()
    others = yield from kit.sample(kit.prompt(), samples)
    agreeing = [other for other in others if answer.text and answer.text.lower() in other.text.lower()]
    doubt = 1 - len(agreeing) / samples
    kit.note("vote", doubt=doubt)
    if doubt > threshold:
        passages = yield from kit.retrieve(kit.question)
        answer = yield from kit.answer(passages)
    return replace(answer, uncertainty=doubt)
