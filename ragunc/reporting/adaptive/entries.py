"""Runs by their method's name, with whatever else tells two runs of one method apart."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ragunc.reporting.adaptive.settings import QUERY_KEYS, Flat, brief, configured
from ragunc.reporting.differences import result_keys
from ragunc.reporting.paper import PAPER_CLASSIFIERS
from ragunc.reporting.records import Record
from ragunc.reporting.wording import grouped

NEVER, ALWAYS = "Never RAG", "Always RAG"


@dataclass(eq=False)
class Entry:
    record: Record
    column: str
    """The title of its questions."""
    method: str
    classifier: str
    """Empty for a run that fits none."""

    @property
    def metrics(self) -> dict[str, Any]:
        return self.record.metrics

    @property
    def pipeline(self) -> str:
        return pipeline_of(self.record)

    @property
    def is_gate(self) -> bool:
        return self.pipeline == "gated"

    @property
    def has_papers_classifier(self) -> bool:
        """One of its five, with its target and no budget."""
        return self.is_gate and _classifier(self.record) in PAPER_CLASSIFIERS

    @property
    def title(self) -> str:
        return f"{self.method}, {self.classifier}" if self.classifier else self.method

    @property
    def family(self) -> str:
        """For a gate, that of Table 15. It is read from the config, since importing a user's estimator would run it."""
        if not self.is_gate:
            return "pipeline"
        if importances(self.record) or self.record.labels.get("ue") == "hybrid":
            return "hybrid"
        target = configured(self.record, "ue").get("ue.target") if self.record.study == "adaptive" else None
        package, _, module = str(target).partition(":")[0].rpartition(".")
        return module if package == "ragunc.uncertainty.methods" else "other"


def pipeline_of(record: Record) -> str:
    if record.study == "adaptive":
        return record.labels["pipeline"]
    return "gated" if "scores" in record.labels else "never" if "always_accuracy" in record.metrics else "answers"


def importances(record: Record) -> dict[str, float | None]:
    prefix = "importance_"
    return {key.removeprefix(prefix): value for key, value in record.metrics.items() if key.startswith(prefix)}


def fitted_on(record: Record) -> str:
    sources = record.labels.get("fit_on", "")
    return "self" if sources == record.labels["dataset"] else sources


def name_entries(columns: Iterable[tuple[Record, str]]) -> list[Entry]:
    """In each column, every run gets a title of its own."""
    entries = [Entry(record, column, _method(record), _classifier(record)) for record, column in columns]
    for family in grouped(entries, lambda entry: entry.method).values():
        for entry, suffix in zip(family, _variants(family, _method_keys), strict=True):
            entry.method += suffix
    for family in grouped(entries, lambda entry: entry.classifier).values():
        for entry, suffix in zip(family, _variants(family, _classifier_keys), strict=True):
            entry.classifier += suffix if entry.classifier else ""
    # What remains differs in something that no config shows, such as an edited file.
    counts = Counter((entry.column, entry.title) for entry in entries)
    for entry in entries:
        if counts[entry.column, entry.title] > 1:
            entry.method += f" (run {entry.record.path.name[-12:]})"
    return entries


def _method(record: Record) -> str:
    pipeline, labels = pipeline_of(record), record.labels
    if pipeline == "answers":
        return labels["answers"]
    if pipeline == "gated":
        return record.score_name
    name = {"never": NEVER, "always": ALWAYS}.get(pipeline, pipeline)
    if "ue" in labels:
        name += f" on {labels['ue']}"
    if sources := fitted_on(record):
        count = sources.count("+") + 1
        name += (
            " (fitted in domain)" if sources == "self" else f" (fitted on {f'{count} sets' if count > 2 else sources})"
        )
    return name


def _classifier(record: Record) -> str:
    name, config = record.labels.get("classifier", ""), record.config.get("classifier", {})
    usual = {"budget": None, "target": "best" if name == "best" else "wrong"}
    changed = [f"{key}={config[key]}" for key, value in usual.items() if config.get(key, value) != value]
    return " ".join([name, *changed]) if name else ""


def _method_keys(record: Record) -> Flat:
    if record.study == "evaluate":
        return {"scores": record.labels.get("scores")}
    groups = {"never": [], "gated": ["ue", "judges"], "arbiter": ["pipeline", "ue", "judges"]}
    keys = result_keys({group: record.config[group] for group in groups.get(pipeline_of(record), ["pipeline"])})
    others = [f"retriever.{name}" for name in QUERY_KEYS] if "retriever" in record.labels else []
    others += ["dataset.train_path"] if {"classifier", "fit_on"} & record.labels.keys() else []
    config = configured(record, "retriever", "dataset")
    return {**keys, **{key: config.get(key) for key in others}}


def _classifier_keys(record: Record) -> Flat:
    return configured(record, "classifier") if "classifier" in record.labels else {}


def _variants(entries: Sequence[Entry], keys_of: Callable[[Record], Flat]) -> list[str]:
    """Only keys that differ within a column count: the paper's presets give a method other values on each data set."""
    keys = {entry: keys_of(entry.record) for entry in entries}
    varying: set[str] = set()
    for together in grouped(entries, lambda entry: entry.column).values():
        first = keys[together[0]]
        for other in (keys[entry] for entry in together[1:]):
            varying |= {key for key in first.keys() | other.keys() if first.get(key) != other.get(key)}
    words = [
        ", ".join(f"{key.split('.', 1)[-1]}={brief(keys[entry].get(key))}" for key in sorted(varying))
        for entry in entries
    ]
    return [f" ({text})" if text else "" for text in words]
