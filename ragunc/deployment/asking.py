"""A new question as the run would have put it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from pydantic import TypeAdapter

from ragunc.data.demonstrations import Demonstration
from ragunc.data.records import LETTERS
from ragunc.deployment.exported import Exported
from ragunc.engine.requests import Retrieve
from ragunc.errors import UserError
from ragunc.pipelines.choice_kit import ChoiceKit
from ragunc.pipelines.kit import Kit
from ragunc.pipelines.open_prompts import OpenPrompts, open_prompts
from ragunc.pipelines.prompts import ChoicePrompts
from ragunc.studies.export import prompt_identity


class Asking:
    def __init__(self, exported: Exported) -> None:
        self._exported = exported

    def kit(self, question: str, options: Sequence[str] = ()) -> Kit:
        setup, (prompts, choice_prompts) = self._exported.setup, self._prompts
        shared = _text(question, "question"), prompts, setup.generation, setup.top_k, setup.seed, Retrieve
        if choice_prompts is None:
            if options:
                raise UserError("This gate answers open questions: give one question, in quotes, and no options.")
            return Kit(*shared)
        if isinstance(options, str) or not 2 <= len(options) <= len(LETTERS):
            raise UserError(f"This gate answers multiple-choice questions: give 2 to {len(LETTERS)} options as well.")
        texts = tuple(_text(option, "option") for option in options)
        return ChoiceKit(*shared, options=texts, choice_prompts=choice_prompts)

    @cached_property
    def _prompts(self) -> tuple[OpenPrompts, ChoicePrompts | None]:
        setup, content = self._exported.setup, self._exported.content
        if {"prompt.demonstrations", "prompt.shots"} & self._exported.overrides.keys():
            prompts = open_prompts(setup.prompt, content.dataset, setup.position)
        else:  # The gate carries its demonstrations, so their file need not follow it.
            bare = setup.prompt.model_copy(update={"demonstrations": None, "shots": 0})
            stored = content.fitted_for["prompt"].get("demonstrations", ())
            shown = TypeAdapter(tuple[Demonstration, ...]).validate_python(stored)
            prompts = replace(open_prompts(bare, content.dataset, setup.position), demonstrations=shown)
        choice_prompts = ChoicePrompts(setup.prompt, setup.position, setup.scoring) if content.multiple_choice else None
        self._exported.compare(prompt=prompt_identity(setup, choice_prompts or prompts))
        return prompts, choice_prompts


def _text(given: str, what: str) -> str:
    """Trimmed as the readers trim a file's questions."""
    if not isinstance(given, str) or not given.strip():
        raise UserError(f"The {what} is empty or is not text: give its wording.")
    try:
        given.encode()
    except UnicodeEncodeError:
        raise UserError(f"The {what} is not valid Unicode: give it in UTF-8.") from None
    return given.replace("\r\n", "\n").strip()
