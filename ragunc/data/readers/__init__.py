"""Reading questions and passages: path -> files (`locate`) -> rows (`formats`) -> records (`questions`, `passages`)."""

from ragunc.data.readers.passages import read_passages
from ragunc.data.readers.questions import read_questions

__all__ = ["read_passages", "read_questions"]
