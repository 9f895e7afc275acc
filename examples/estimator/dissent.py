"""An uncertainty method in one function: how many of the model's samples differ from its answer."""

from collections.abc import Mapping
from typing import Any

import ragunc


@ragunc.estimator(needs=["greedy_text", "sample_texts"], higher="uncertain", family="consistency")
def dissent(stats: Mapping[str, Any], *, ignore_case: bool = True) -> float:
    answer, *samples = (
        text.casefold() if ignore_case else text for text in (stats["greedy_text"], *stats["sample_texts"])
    )
    return sum(sample != answer for sample in samples) / len(samples)
