"""The wording of prompts, as conf/prompt/ gives it. Values fill a template once, so braces in them stay text."""

from string import Formatter
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeInt

from ragunc.settings import Settings, UserPath

Position = Literal["pre_question", "after_question", "after_choices"]
BuiltIn = Literal["hotpotqa", "2wiki", "musique"]
"""The sets in conf/prompt/demonstrations/."""


def fields(*required: str, optional: tuple[str, ...] = ()) -> Any:
    """Checks a template's placeholders when the config is read, not at the first question."""

    def check(template: str) -> str:
        used = {name for _, name, _, _ in Formatter().parse(template) if name is not None}
        if not {*required} <= used <= {*required, *optional}:
            wanted = " and ".join(f"{{{name}}}" for name in required)
            others = "".join(f", may hold {{{name}}}" for name in optional)
            raise ValueError(f"must hold {wanted}{others}, and no other placeholder")
        return template

    return AfterValidator(check)


class Templates(Settings):
    instruction: str
    passages: str
    passage: Annotated[str, fields("text", optional=("title", "number"))]
    untitled_passage: Annotated[str, fields("text", optional=("number",))]
    question: Annotated[str, fields("question")]
    cue: str


class ChoiceTemplates(Templates):
    text_instruction: str
    options: str
    option: Annotated[str, fields("letter", "text")]
    text_option: Annotated[str, fields("text", optional=("letter",))]


class OpenTemplates(Templates):
    marker: Annotated[str, Field(min_length=1)] | None
    """The words after which a chain of thought gives its answer. Without them, the model answers at once."""
    conclusion: Annotated[str, fields("answer")]


class PromptConfig(Settings):
    name: str
    instruction: str | None = None
    demonstrations: Annotated[BuiltIn | UserPath, Field(union_mode="left_to_right")] | None = None
    shots: NonNegativeInt | None = None
    choice: ChoiceTemplates
    open: OpenTemplates
