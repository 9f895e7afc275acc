"""Plain text has no raised characters, so an exponent gets a caret: 10 to the 3 would otherwise read as 103."""

import re
from collections.abc import Iterable
from itertools import cycle, groupby

MARK = "\1"
"""Put on both sides of a superscript, where a parser gives text and no runs."""

_EXPONENT = re.compile(r"(?!(st|nd|rd|th)\b)[-+\u2212\u2013]?\w", re.IGNORECASE)


def joined_runs(runs: Iterable[tuple[str, bool]]) -> str:
    """Each run is a text, and whether it is raised."""
    text = ""
    for is_raised, group in groupby((run for run in runs if run[0]), key=lambda run: run[1]):
        part = "".join(piece for piece, _ in group)
        text += f"^{part}" if is_raised and text[-1:].isdecimal() and _EXPONENT.match(part) else part
    return text


def unmarked(text: str) -> str:
    return joined_runs(zip(text.split(MARK), cycle((False, True))))
