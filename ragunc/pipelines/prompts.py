"""Prompts for multiple-choice questions, and the passage block that all prompts share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ragunc.data.records import LETTERS, Passage, Question
from ragunc.engine.prompt import Part, Prompt
from ragunc.engine.requests import Score
from ragunc.pipelines.templates import Position, PromptConfig, Templates


def passage_block(passages: Sequence[Passage], templates: Templates, *, cut_oldest: bool = False) -> list[Part]:
    """The last passage is cut first, or else the first. The heading goes last, leaving the closed-book prompt."""
    if not passages:
        return []
    block = [Part(templates.passages, "\n", cut_order=1)] if templates.passages else []
    for number, passage in enumerate(passages, start=1):
        template = templates.passage if passage.title else templates.untitled_passage
        text = template.format(number=number, title=passage.title, text=passage.text)
        block.append(Part(text, "\n", cut_order=number - len(passages) - 1 if cut_oldest else -number, divisible=True))
    return [*block, Part("", "\n", cut_order=0)]


@dataclass(frozen=True)
class ChoicePrompts:
    config: PromptConfig
    position: Position
    scoring: Literal["letters", "text"]

    @property
    def identity(self) -> dict[str, Any]:
        """Less the position, which matters only where there are passages."""
        unused = {"instruction", "text_instruction", "option", "text_option"}
        templates = self.config.choice.model_dump(exclude=unused)
        return {**templates, "instruction": self._instruction, "option": self._option, "scoring": self.scoring}

    def request(self, question: Question, passages: Sequence[Passage] = ()) -> Score:
        templates = self.config.choice
        letters = tuple(LETTERS[: len(question.options)])
        options = [self._option.format(letter=k, text=text) for k, text in zip(letters, question.options, strict=True)]
        evidence = {self.position: passage_block(passages, templates)}
        parts = (
            *([Part(self._instruction, "\n\n")] if self._instruction else []),
            *evidence.get("pre_question", ()),
            Part(templates.question.format(question=question.text), "\n\n"),
            *evidence.get("after_question", ()),
            Part("\n".join(filter(None, [templates.options, *options])), "\n\n"),
            *evidence.get("after_choices", ()),
            Part(templates.cue, role="assistant"),
        )
        # Without the line break, "4.6" could never be less likely than "4.61".
        return Score(Prompt(parts), letters if self.scoring == "letters" else tuple(f"{o}\n" for o in question.options))

    @property
    def _instruction(self) -> str:
        if self.config.instruction is not None:
            return self.config.instruction
        return self.config.choice.instruction if self.scoring == "letters" else self.config.choice.text_instruction

    @property
    def _option(self) -> str:
        return self.config.choice.option if self.scoring == "letters" else self.config.choice.text_option
