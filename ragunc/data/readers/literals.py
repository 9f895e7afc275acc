"""Lists and objects written into a table's cell, as JSON or as Python and NumPy print them.

NumPy puts no commas between items, so Python's own parser would read ['a' 'b'] as the one answer 'ab'.
"""

import json
import re
from typing import Any

from ragunc.data.readers.rows import MAX_DEPTH

_TOKEN = re.compile(
    r"""(?P<skip>[\s,]+|array\(|dtype=(?:'[^']*'|[^)]*)\)|np\.\w+\(|\))
      |(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")
      |(?P<mark>[\[\]{}:])
      |(?P<word>[\w.+-]+)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}
_WORDS = {"True": True, "False": False, "None": None, "nan": None}


def unpacked(value: Any) -> Any:
    """The list or object that a text spells out. Anything else comes back as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{", "array([")):
        return value
    try:
        return json.loads(value, parse_float=str, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        try:
            return _parse(value)
        except (ValueError, TypeError, OverflowError):
            return value


def _parse(text: str) -> Any:
    closers: list[str] = []
    levels: list[list[Any]] = [[]]
    position = 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if not match or len(levels) > MAX_DEPTH:
            raise ValueError(text)
        position, token = match.end(), match[0]
        if match.lastgroup == "text":
            levels[-1].append(_ESCAPE.sub(_unescaped, token[1:-1]))
        elif match.lastgroup == "word":
            if token not in _WORDS:
                float(token)  # Raises on an unquoted word, and on the "..." of a list that NumPy shortened.
            levels[-1].append(_WORDS.get(token, token))
        elif token in ("[", "{"):
            closers.append("]" if token == "[" else "}")
            levels.append([])
        elif token in ("]", "}"):
            if not closers or closers.pop() != token:
                raise ValueError(text)
            items = levels.pop()
            levels[-1].append(items if token == "]" else dict(zip(items[::2], items[1::2], strict=True)))
    [[value]] = levels
    return value


def _unescaped(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, match[0])
