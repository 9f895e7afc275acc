"""Every paired test of the report, corrected together.

Each is between answers within one run folder, so both sides are of the same questions by construction.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ragunc.metrics.bootstrap import DIFFERENCE, Bootstrap
from ragunc.metrics.inputs import Floats
from ragunc.metrics.significance import ALPHA, grade_test, holm, paired_t
from ragunc.reporting.blocks import Number, Verdict
from ragunc.reporting.records import Record
from ragunc.reporting.summary import direction
from ragunc.reporting.wording import answerer, joined, natural_order, policy, retrieval


@dataclass
class Change:
    before: float
    after: float
    low: float | None
    high: float | None
    p: float
    lower_is_better: bool = False
    p_holm: float = 1.0

    @property
    def difference(self) -> float:
        return self.after - self.before

    @property
    def verdict(self) -> Verdict | None:
        """The interval allows for an unseen worst case, so it can hold zero where the test rejects. Both must agree."""
        if self.p_holm >= ALPHA or self.spans_zero:
            return None
        return "better" if (self.difference < 0) == self.lower_is_better else "worse"

    @property
    def spans_zero(self) -> bool:
        return self.low is not None and self.high is not None and self.low <= 0 <= self.high

    @property
    def passes_alone(self) -> bool:
        """Whether only the correction keeps it from a verdict."""
        return self.p < ALPHA <= self.p_holm and not self.spans_zero

    @property
    def measurable_loss(self) -> bool:
        """Of accuracy. It is not corrected, or a larger sweep would make every gate look safer."""
        return self.difference < 0 and (self.p < ALPHA or (self.high is not None and self.high < 0))

    @property
    def cell(self) -> Number:
        return Number(self.difference, self.low, self.high, signed=True, verdict=self.verdict)


@dataclass(frozen=True)
class Effect:
    """Retrieving for every question, against closed-book."""

    record: Record
    setting: str
    accuracy: Change
    fixed: int
    broke: int
    brier: Change | None = None


@dataclass(frozen=True)
class Trial:
    """A gate or a pipeline, against always retrieving."""

    record: Record
    accuracy: Change
    reference: Effect

    @property
    def saved(self) -> float:
        """Always makes one search a question, so this is negative for a pipeline that makes more."""
        return 1 - self.record.metrics["rc"]


@dataclass(frozen=True)
class Comparisons:
    effects: list[Effect]
    trials: list[Trial]

    @property
    def changes(self) -> list[Change]:
        tested = [change for effect in self.effects for change in (effect.accuracy, effect.brier) if change]
        return tested + [trial.accuracy for trial in self.trials]


def compare(records: Sequence[Record]) -> Comparisons:
    effects, trials = [], []
    references: dict[tuple[str, ...], dict[bytes, Effect]] = defaultdict(dict)
    for record in sorted(records, key=natural_order):
        if "never_accuracy" not in record.metrics:
            continue
        order = np.argsort(record.columns("predictions", "id")["id"])
        grades = {prefix: values[order] for prefix, values in record.grades().items()}
        final, never, always = grades[""], grades["never_"], grades.get("always_")
        if record.study == "calibration":
            effects.append(_on_choices(record, final, never))
        elif always is not None:
            # Gates share their two references, which are one test however many runs hold them.
            known = references[record.questions, answerer(record), retrieval(record)]
            if (key := never.tobytes() + always.tobytes()) not in known:
                known[key] = _on_answers(record, always, never, taken=bool(known))
                effects.append(known[key])
            if record.labels.get("pipeline") != "always" and record.metrics.get("rc") is not None:
                change = _stored(record, "accuracy", "always_", "delta_always_", grade_test(final, always))
                trials.append(Trial(record, change, known[key]))
    found = Comparisons(effects, trials)
    for change, adjusted in zip(found.changes, holm([change.p for change in found.changes]), strict=True):
        change.p_holm = float(adjusted)
    return found


def interval_verdict(record: Record, error: str) -> Verdict | None:
    """For ECE and ACE, which are no means over questions and so have no paired test, only a paired interval."""
    sign = direction(record.metrics, f"delta_{error}")
    return "better" if sign < 0 else "worse" if sign > 0 else None


def _on_choices(record: Record, final: Floats, never: Floats) -> Effect:
    accuracy = _stored(record, "accuracy", "never_", "delta_", grade_test(final, never))
    columns = record.columns("predictions", "label", "probs", "never_probs")
    after, before = (
        np.array([sum(p * p for p in row) - 2 * row[label] for row, label in zip(rows, columns["label"], strict=True)])
        for rows in (columns["probs"], columns["never_probs"])
    )
    brier = _stored(record, "brier", "never_", "delta_", paired_t(after - before))
    return Effect(record, joined(retrieval(record), record.variant), accuracy, *_moved(final, never), brier)


def _on_answers(record: Record, always: Floats, never: Floats, taken: bool) -> Effect:
    _, low, high = Bootstrap(len(never), record.config["seed"]).mean(always - never, DIFFERENCE)
    accuracy = Change(float(never.mean()), float(always.mean()), float(low), float(high), grade_test(always, never))
    setting = retrieval(record) or "retrieval"
    if taken:
        setting += f", as set up for {joined(policy(record), record.variant)}"
    return Effect(record, setting, accuracy, *_moved(always, never))


def _stored(record: Record, name: str, reference: str, delta: str, p: float) -> Change:
    metrics = record.metrics
    low, high = metrics.get(f"{delta}{name}_lo"), metrics.get(f"{delta}{name}_hi")
    return Change(metrics[reference + name], metrics[name], low, high, p, lower_is_better=name == "brier")


def _moved(new: Floats, old: Floats) -> tuple[int, int]:
    return int((new > old).sum()), int((new < old).sum())
