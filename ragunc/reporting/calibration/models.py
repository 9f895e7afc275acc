"""The calibration runs on one set of questions, gathered under the closed-book answers that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ragunc.reporting.blocks import Number
from ragunc.reporting.comparisons import Effect, interval_verdict
from ragunc.reporting.differences import differing, result_keys, settings
from ragunc.reporting.records import Record
from ragunc.reporting.wording import grouped, natural_order

_SHAPE_THE_BASELINE = ("model.", "prompt.", "scoring", "metrics.")


@dataclass(frozen=True)
class Model:
    name: str
    baseline: Record
    """Any run that holds the closed-book answers, under `prefix`."""
    effects: list[Effect]

    @property
    def prefix(self) -> str:
        return _prefix(self.baseline)

    def closed_book(self, metric: str) -> Number:
        return stored(self.baseline, self.prefix + metric)


def models_of(records: Sequence[Record], effects: Mapping[Record, Effect]) -> list[Model]:
    """One model is listed twice if two prompts, say, gave it different closed-book figures."""
    models = []
    for label, runs in grouped(sorted(records, key=natural_order), lambda record: record.labels["model"]).items():
        groups = list(grouped(runs, _closed_book_figures).values())
        configs = [result_keys(group[0].config) for group in groups]
        keys = [key for key in differing(configs) if key.startswith(_SHAPE_THE_BASELINE)]
        details = [settings(config, keys, configs) for config in configs]
        for number, (group, detail) in enumerate(zip(groups, details, strict=True), 1):
            if details.count(detail) > 1:
                detail = f"{detail} closed-book answers {number}".strip()
            newest = max(group, key=lambda record: record.info["finished"])
            tested = [effects[record] for record in group if record in effects]
            models.append(Model(f"{label} ({detail})" if detail else label, newest, tested))
    return models


def stored(record: Record, metric: str, digits: int = 3) -> Number:
    value, low, high = (record.metrics.get(metric + end) for end in ("", "_lo", "_hi"))
    return Number(value, low, high, digits)


def marked(effect: Effect, metric: str) -> Number:
    """A figure with retrieval, and whether it is better or worse than closed-book by more than noise."""
    change = {"accuracy": effect.accuracy, "brier": effect.brier}.get(metric)
    cell = stored(effect.record, metric)
    verdict = change.verdict if change else interval_verdict(effect.record, metric)
    return Number(cell.value, cell.low, cell.high, verdict=verdict)


def _prefix(record: Record) -> str:
    return "never_" if "never_accuracy" in record.metrics else ""


def _closed_book_figures(record: Record) -> tuple[float, ...]:
    return tuple(round(record.metrics[_prefix(record) + name], 6) for name in ("accuracy", "ece", "ace", "brier"))
