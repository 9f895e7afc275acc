"""A prompt as a pipeline writes it: text in parts, some of which may be given up to fit a model's window."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ragunc.files import digest

Role = Literal["system", "user", "assistant"]


@dataclass(frozen=True)
class Part:
    text: str
    end: str = ""
    """Follows the text, and survives when the text is shortened."""
    role: Role = "user"
    """Matters only under a chat template, where closing assistant parts begin the model's own turn."""
    cut_order: int | None = None
    """When the prompt is too long, the part with the lowest number goes first. `None` is never cut."""
    divisible: bool = False
    """Whether it may lose its tail instead of going whole."""


@dataclass(frozen=True)
class Prompt:
    parts: tuple[Part, ...]
    chat: bool = False
    """Use the model's chat template, if it has one, whatever `model.chat_template` says."""

    @classmethod
    def of(cls, text: str) -> "Prompt":
        return cls((Part(text),))

    @property
    def text(self) -> str:
        return "".join(part.text + part.end for part in self.parts)

    @cached_property
    def digest(self) -> str:
        return digest([self.chat, *([p.text, p.end, p.role, p.cut_order, p.divisible] for p in self.parts)])
