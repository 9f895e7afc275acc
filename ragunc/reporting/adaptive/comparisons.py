"""Runs sorted into comparisons: one setting each, with a column for each set of questions."""

from collections.abc import Sequence
from dataclasses import dataclass

from ragunc.files import digest
from ragunc.reporting.adaptive import settings
from ragunc.reporting.adaptive.entries import Entry, name_entries, pipeline_of
from ragunc.reporting.adaptive.settings import Flat
from ragunc.reporting.paper import PAPER_DATASETS
from ragunc.reporting.records import Record
from ragunc.reporting.wording import dataset_name, grouped


@dataclass(frozen=True, eq=False)
class Comparison:
    stem: str
    """Begins the names of its tables and figures."""
    name: str
    """What tells its setting from the others'. Empty if there is no other."""
    setting: Flat
    columns: list[str]
    entries: list[Entry]
    remarks: list[str]
    """Why runs on one data set stand in different columns."""

    @property
    def accuracy(self) -> str:
        """What the grader's verdict is called."""
        return "Accuracy" if "grader" in self.setting or self.multiple_choice else "In-Accuracy"

    @property
    def multiple_choice(self) -> bool:
        return settings.is_multiple_choice(self.entries[0].record)

    @property
    def grades(self) -> tuple[str, ...]:
        """The metrics of answers that tell different things."""
        if self.multiple_choice:
            return ("accuracy",)
        return ("accuracy", *(["in_accuracy"] if "grader" in self.setting else []), "em", "f1")

    @property
    def lm_calls(self) -> str:
        """The metric. Nothing was counted for answers made elsewhere."""
        return "lmc" if self.setting["study"] == "adaptive" else "lmc_paper"

    @property
    def gates(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.is_gate]


def compare(records: Sequence[Record]) -> list[Comparison]:
    """The one with the most runs comes first."""
    keys = {record: settings.setting(record) for record in sorted(records, key=lambda record: record.path.name)}
    closed_book = [record for record in keys if record.study == "adaptive" and pipeline_of(record) == "never"]
    groups = grouped((record for record in keys if record not in closed_book), lambda record: digest(keys[record]))
    for record in closed_book:
        # It has no retriever, so it belongs with every setting that agrees on the rest.
        rest = settings.without_retrieval(keys[record])
        hosts = [group for group in groups.values() if settings.without_retrieval(keys[group[0]]) == rest]
        for group in hosts or [groups.setdefault(digest(keys[record]), [])]:
            group.append(record)
    ordered = sorted(groups.values(), key=len, reverse=True)
    shared = [keys[group[0]] for group in ordered]
    comparisons = []
    for number, (group, name) in enumerate(zip(ordered, settings.names(shared), strict=True), 1):
        columns, remarks = _columns(group)
        entries = name_entries((record, title) for title, members in columns.items() for record in members)
        stem = "adaptive" if number == 1 else f"adaptive{number}"
        shown = name if len(ordered) > 1 else ""
        comparisons.append(Comparison(stem, shown, shared[number - 1], list(columns), entries, remarks))
    return comparisons


def _columns(records: Sequence[Record]) -> tuple[dict[str, list[Record]], list[str]]:
    columns, remarks = {}, []
    by_name = grouped(records, dataset_name)
    for name in sorted(by_name, key=lambda name: ((*PAPER_DATASETS, name).index(name), name)):
        parts = list(grouped(by_name[name], lambda record: digest(settings.footing(record))).values())
        if len(parts) == 1:
            columns[name] = parts[0]
            continue
        parts.sort(key=lambda part: -part[0].metrics["n"])
        titles = [f"{name} ({mark})" for mark in _marks([part[0] for part in parts])]
        columns |= dict(zip(titles, parts, strict=True))
        footings = [settings.footing(part[0]) for part in parts]
        cause = next(key for key in footings[0] if len({each[key] for each in footings}) > 1)
        remarks.append(f"{' and '.join(titles)} are not compared with each other, because their {cause} differ.")
    return columns, remarks


def _marks(records: Sequence[Record]) -> list[str]:
    candidates = [
        [f"n = {record.metrics['n']}" for record in records],
        [record.labels.get("answers", "") for record in records],
        [f"dataset.seed={settings.configured(record, 'dataset').get('dataset.seed')}" for record in records],
        [f"set {number}" for number, _ in enumerate(records, 1)],
    ]
    return next(marks for marks in candidates if len(set(marks)) == len(records))
