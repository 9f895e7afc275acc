"""What sets runs apart where their labels don't: the config keys that can change a result."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

Keys = Mapping[str, str]

_NEVER_MATTERS = re.compile(
    r"(output_dir|cache_dir|device|tracking\..*|cluster\..*|.*\.resources\..*"
    r"|.*\.(batch_tokens|concurrency|timeout|retries|api_key_env))"
)
_UNUSED = {
    "calibration": ("generation", "pipeline", "ue", "judges", "classifier", "grader"),
    "evaluate": ("model", "corpus", "retriever", "chunk", "top_k", "position", "prompt", "pipeline", "ue"),
}
_OPEN_ENDED = ("pipeline.", "ue.")
_LONGEST_VALUE = 40


def result_keys(config: Mapping[str, Any]) -> dict[str, str]:
    unused = _UNUSED.get(config.get("study", ""), ())
    # A sweep's cells that differ in these alone share a folder, whose config is that of whichever came first.
    retriever = config.get("retriever", {}).get("kind")
    if config.get("study") == "calibration" and retriever in ("none", "evidence"):
        unused += ("corpus", "chunk", "top_k", *(["position"] if retriever == "none" else []))
    used = {group: section for group, section in config.items() if group not in unused}
    return {key: value for key, value in _leaves(used) if not _NEVER_MATTERS.fullmatch(key)}


def differing(configs: Sequence[Keys]) -> list[str]:
    """A key that only some have is taken to be of another release, except where users can add their own."""
    return [
        key
        for key in dict.fromkeys(key for config in configs for key in config)
        if len({config.get(key) for config in configs if key in config or key.startswith(_OPEN_ENDED)}) > 1
    ]


def settings(config: Keys, keys: Iterable[str], others: Sequence[Keys]) -> str:
    """As in `seed=1 retriever.k1=1.2`. A long value is cut, and numbered if that makes it look like one of `others`."""
    shown = []
    for key in (key for key in keys if key in config):
        value = _short(key, config[key])
        alike = sorted({other[key] for other in others if key in other and _short(key, other[key]) == value})
        shown.append(f"{key}={value}" + (f" ({alike.index(config[key]) + 1})" if len(alike) > 1 else ""))
    return " ".join(shown)


def _short(key: str, value: str) -> str:
    value = {"None": "null", "True": "true", "False": "false"}.get(value, " ".join(value.split()))
    if value.startswith("/") or key.endswith("path"):
        value = value.rpartition("/")[2]
    return value if len(value) <= _LONGEST_VALUE else value[: _LONGEST_VALUE - 1] + "…"


def _leaves(value: Any, *path: str) -> Iterator[tuple[str, str]]:
    if not isinstance(value, Mapping):
        yield ".".join(path), str(value)
        return
    for key, inner in value.items():
        yield from _leaves(inner, *path, str(key))
