"""Metrics as the cells of a table."""

import math
from collections.abc import Sequence

from ragunc.reporting.adaptive.rows import Metrics, Row
from ragunc.reporting.blocks import Number, Verdict
from ragunc.reporting.summary import direction

Cell = str | Number | None

TITLES = {
    "em": "EM",
    "f1": "F1",
    "in_accuracy": "InAcc",
    "lmc": "LMC",
    "lmc_paper": "LMC",
    "rc": "RC",
    "sk_accuracy": "SK Acc",
    "sk_corr": "Corr",
    "sk_auc": "AUC",
    "overconfidence": "Over",
    "underconfidence": "Under",
    "ece": "ECE",
    "ace": "ACE",
}
INTERVALS = "Intervals are 95%."
VERDICTS = (
    "A method is marked better or worse than Always RAG where their paired 95% interval leaves out zero, with no "
    "correction for the number of cells."
)
_VERDICTS: dict[int, Verdict] = {1: "better", -1: "worse"}


def cell(metrics: Metrics | None, key: str, *, interval: bool = False) -> Cell:
    if metrics is None or key not in metrics:
        return None
    low, high = (metrics.get(f"{key}_{end}") if interval else None for end in ("lo", "hi"))
    verdict = _VERDICTS.get(direction(metrics, "delta_always_accuracy")) if key == "accuracy" else None
    return Number(metrics[key], low, high, digits=digits(key), verdict=verdict)


def digits(key: str) -> int:
    return 2 if key in ("lmc", "lmc_paper", "rc") else 3


def defined(value: float, digits: int = 3) -> Number:
    return Number(None if math.isnan(value) else float(value), digits=digits)


def titles(accuracy: str) -> dict[str, str]:
    return TITLES | {"accuracy": "InAcc" if accuracy == "In-Accuracy" else accuracy}


def measured(rows: Sequence[Row], keys: Sequence[str]) -> list[str]:
    return [key for key in keys if any(each.get(key) is not None for row in rows for each in row.cells.values())]


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))
