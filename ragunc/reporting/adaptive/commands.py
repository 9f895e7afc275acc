"""The commands that would supply what a comparison lacks."""

from typing import Any

from ragunc.reporting.adaptive.comparisons import Comparison
from ragunc.reporting.adaptive.settings import configured
from ragunc.reporting.blocks import Note
from ragunc.reporting.commands import command, quoted

_MODEL_KEYS = ("name", "base_url", "revision", "quantization", "max_length", "chat_template")
_PLACES = ("dataset.path", "dataset.train_path", "corpus.path", "retriever.url")


def lacking(comparison: Comparison, text: str, **changes: str) -> Note:
    """A note whose command repeats one of the comparison's runs with `changes`, which are in Hydra's own grammar."""
    record = max(comparison.entries, key=lambda entry: (entry.is_gate, "retriever" in entry.record.labels)).record
    config = configured(record, *record.config)
    keys: dict[str, Any] = {"study": record.study, "dataset": record.labels["dataset"]}
    if record.study == "adaptive":
        keys["model"] = "openai" if config.get("model.base_url") else "hf"
        keys |= {f"model.{key}": config.get(f"model.{key}") for key in _MODEL_KEYS}
        keys["model.dtype"] = None if config.get("model.dtype") == "float32" else config.get("model.dtype")
        keys |= {key: record.labels.get(key) for key in ("retriever", "corpus", "top_k", "prompt")}
    keys |= {key: config.get(key) for key in (*_PLACES, "answers", "rag_answers", "scores", "limit")}
    keys |= {"dataset.kind": config.get("dataset.kind"), "grader": record.labels.get("grader")}
    keys["output_dir"] = record.path.parent.parent
    overrides = {key: quoted(value) for key, value in keys.items() if value} | changes
    sweep = any("," in value for value in changes.values())
    return Note(f"{text} Add any other key that you set for these runs.", command(overrides, sweep=sweep))
