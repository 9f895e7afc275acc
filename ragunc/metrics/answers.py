"""Grades one open answer against its references, of which the best counts.

Both normalisations lower-case and drop English articles. "paper" (Moskvoretskii et al.) turns ASCII punctuation into
spaces and looks for a reference as whole tokens; "squad" deletes the punctuation and looks for a substring.
In scripts written without spaces, each character is a token.
"""

import string
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Literal, get_args

import regex

from ragunc.errors import UserError

Normalisation = Literal["paper", "squad"]
References = str | Iterable[str]

# ASCII punctuation, and what word processors, Chinese and Japanese use in its place.
_PUNCTUATION = regex.compile(
    rf"[{regex.escape(string.punctuation)}\u2018\u2019\u201c\u201d]|(?=\p{{P}})[\u3000-\u30ff\uff00-\uff65]"
)
_ARTICLE = regex.compile(r"\b(?:a|an|the)\b")
_UNSPACED_CHARACTER = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*")
_TOKEN = regex.compile(r"[\p{L}\p{N}\p{M}]+|[^\p{Z}\p{C}]")


def exact_match(prediction: str, references: References, normalisation: Normalisation = "paper") -> float:
    """1.0 if the answer equals a reference once both are normalised, else 0.0."""
    answer = _words(prediction, normalisation)
    return float(any(answer == _words(reference, normalisation) for reference in _listed(references)))


def f1(prediction: str, references: References, normalisation: Normalisation = "paper") -> float:
    """The harmonic mean of the precision and recall of the answer's words."""
    answer = Counter(_words(prediction, normalisation))
    return max(_overlap(answer, Counter(_words(reference, normalisation))) for reference in _listed(references))


def in_accuracy(prediction: str, references: References, normalisation: Normalisation = "paper") -> float:
    """1.0 if the answer contains a reference, else 0.0.

    As in the published scores, a reference that normalises to nothing ("The The") is contained in every answer.
    """
    answer = _searchable(prediction, normalisation)
    return float(any(_searchable(reference, normalisation) in answer for reference in _listed(references)))


def empty_references(references: References, normalisation: Normalisation = "paper") -> list[str]:
    """The references that normalise to nothing, any of which makes every answer right under `in_accuracy`."""
    return [reference for reference in _listed(references) if not _searchable(reference, normalisation)]


def word_count(text: str) -> int:
    return len(_words(text, "paper"))


def adds_words(text: str, beyond: str) -> bool:
    return not set(_words(text, "paper")) <= set(_words(beyond, "paper"))


def _words(text: str, normalisation: Normalisation) -> list[str]:
    if normalisation not in get_args(Normalisation):
        raise UserError(f"There is no normalisation {normalisation!r}: choose 'paper' or 'squad'.")
    text = _PUNCTUATION.sub(" " if normalisation == "paper" else "", _text(text).lower())
    return _UNSPACED_CHARACTER.sub(r" \g<0> ", _ARTICLE.sub(" ", text)).split()


def _searchable(text: str, normalisation: Normalisation) -> str:
    if normalisation == "squad":
        return " ".join(_words(text, normalisation))
    words = _words(unicodedata.normalize("NFD", _text(text)), normalisation)
    # A space on each side of every token lets a substring match only whole tokens.
    return "".join(f" {token} " for token in _TOKEN.findall(" ".join(words)))


def _overlap(answer: Counter[str], reference: Counter[str]) -> float:
    size = answer.total() + reference.total()
    return 2 * (answer & reference).total() / size if size else 1.0


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise UserError(f"Answers and references must be text, not {type(value).__name__}: grade one answer a call.")
    return value


def _listed(references: References) -> list[str]:
    several = isinstance(references, Iterable) and not isinstance(references, str)
    listed = [_text(reference) for reference in (references if several else [references])]
    if not listed:
        raise UserError("There is no reference to grade the answer against: give at least one.")
    return listed
