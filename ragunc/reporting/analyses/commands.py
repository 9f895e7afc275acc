"""The commands that supply what an analysis lacks."""

from collections.abc import Sequence
from typing import get_args

from ragunc.data.config import DatasetConfig
from ragunc.reporting.blocks import Note
from ragunc.reporting.commands import command, quoted
from ragunc.reporting.records import Record

CHEAP_METHODS = ("max_entropy", "mean_entropy", "perplexity")
"""Those suggested where more are needed, since they cost no further model call."""
_NAMED = set(get_args(DatasetConfig.model_fields["name"].annotation)) - {"file"}


def lacking(text: str, like: Record | None, **swept: Sequence[str]) -> Note:
    """`swept` names each key with `__` for its dots. `like` is a run whose folder the new ones should join."""
    overrides = {key.replace("__", "."): ",".join(map(quoted, values)) for key, values in swept.items()}
    if like:
        overrides["output_dir"] = quoted(like.path.parent.parent)
        text += " Add the other overrides that made your runs." if like.study == "adaptive" else ""
    return Note(text, command({"study": "adaptive", **overrides}))


def dataset_keys(runs: Sequence[Record]) -> dict[str, list[str]]:
    """The overrides that sweep these runs' data sets: the named ones, or else the user's files."""
    if named := [run.labels["dataset"] for run in runs if run.labels["dataset"] in _NAMED]:
        return {"dataset": list(dict.fromkeys(named))}
    return {"dataset": ["file"], "dataset__path": list(dict.fromkeys(run.config["dataset"]["path"] for run in runs))}


def at_least(count: int, held: Sequence[str], others: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*held, *others]))[: max(count, len(held))]
