"""Cells of the analyses' tables, in which NaN means undefined."""

import math
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from ragunc.reporting.blocks import Number


def number(value: float, digits: int = 3, **rest: Any) -> Number:
    return Number(float(value) if math.isfinite(value) else None, digits=digits, **rest)


def count(value: int) -> Number:
    return Number(value, digits=0)


def percent(change: float) -> Number:
    return number(change, 2, signed=True)


def defined(values: Iterable[float]) -> list[float]:
    return [value for value in values if not math.isnan(value)]


def mean_of_defined(values: Iterable[float]) -> float:
    return fmean(kept) if (kept := defined(values)) else math.nan


def descending(values: Mapping[str, Iterable[float]]) -> list[str]:
    """The names by their mean, with the undefined last."""
    means = {name: mean_of_defined(each) for name, each in values.items()}
    return sorted(means, key=lambda name: math.inf if math.isnan(means[name]) else -means[name])
