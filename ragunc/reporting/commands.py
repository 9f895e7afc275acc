"""A command that a reader can paste into a shell."""

import re
import shlex
from collections.abc import Mapping
from typing import Any


def command(overrides: Mapping[str, str], *, sweep: bool = True) -> str:
    """The values are in Hydra's grammar already."""
    words = [f"{key}={value}" for key, value in overrides.items()]
    return shlex.join(["python", "-m", "ragunc.run", *["-m"] * sweep, *words])


def quoted(value: Any) -> str:
    """In Hydra's grammar, which takes few characters unquoted."""
    text = str(value)
    return text if re.fullmatch(r"[\w./:-]+", text, re.ASCII) else '"' + text.replace('"', '\\"') + '"'
