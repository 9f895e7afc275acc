"""Which gate saves the most retrievals at no measurable loss, and how much loss that still leaves possible."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from ragunc.metrics.significance import ALPHA
from ragunc.reporting.adaptive_summary import guarantee
from ragunc.reporting.blocks import Finding, Number, Table
from ragunc.reporting.comparisons import Trial
from ragunc.reporting.findings import in_points, p_cells, stated
from ragunc.reporting.summary import direction
from ragunc.reporting.wording import answerer, counted, grouped, joined, policy, retrieval

WIDEST_CLEAR_LOSS = 0.1
"""Where a larger loss remains possible, finding none says more about the sample's size than about the gate."""


def gate_findings(trials: Sequence[Trial], sets: Mapping[str, str]) -> list[Finding]:
    rivals = grouped(trials, lambda t: (sets[t.record.questions], answerer(t.record), retrieval(t.record)))
    # The model and the retriever are named only where they tell findings apart.
    plain = len({key[1:] for key in rivals}) == 1
    found = []
    for (questions, model, search), group in sorted(rivals.items()):
        where = f"On {questions}" + ("" if plain else f" with {model}" + (f" ({search})" if search else ""))
        finding = _finding(where, group)
        found.append(replace(finding, details=[*finding.details, *_guarantees(group)]))
    return sorted(found, key=lambda finding: ("saving", "unclear", "no saving").index(finding.kind))


def thriftiest(trials: Sequence[Trial]) -> Trial | None:
    """A method that never retrieves is only the closed-book model, so it counts only if there is no other."""
    safe = [trial for trial in trials if trial.saved > 0 and not trial.accuracy.measurable_loss]
    return max(safe, key=lambda trial: (trial.saved < 1, trial.saved, trial.accuracy.difference), default=None)


def trials_table(trials: Sequence[Trial], sets: Mapping[str, str]) -> Table:
    header = ["Questions", "Model", "Retrieval", "Method", "Retrievals saved", "Accuracy", "Always retrieving"]
    header += ["Change", "p", "Holm p", "Measurable loss"]
    rows: list[list[str | Number | None]] = [
        [
            *(sets[trial.record.questions], answerer(trial.record), retrieval(trial.record), _name(trial)),
            *(Number(trial.saved, digits=2), Number(trial.accuracy.after), Number(trial.accuracy.before)),
            *(trial.accuracy.cell, *p_cells(trial.accuracy), "yes" if trial.accuracy.measurable_loss else "no"),
        ]
        for trial in sorted(trials, key=lambda trial: (sets[trial.record.questions], -trial.saved))
    ]
    note = (
        "Retrievals saved is per question, and negative for a method that searches more than once. A loss is "
        "measurable if either its interval or its uncorrected p shows it, so a larger sweep makes no gate look safer."
    )
    return Table("gate_savings", "Every gate and pipeline against always retrieving", header, rows, note, folded=True)


def _name(trial: Trial) -> str:
    return joined(policy(trial.record), trial.record.variant)


def _subject(trial: Trial) -> str:
    return f"the {_name(trial)}" if "classifier" in trial.record.labels else _name(trial)


def _finding(where: str, trials: Sequence[Trial]) -> Finding:
    savers, gains = [trial for trial in trials if trial.saved > 0], list(_gains(trials))
    if not savers:
        which = {1: _subject(trials[0]), 2: "both methods"}.get(len(trials), f"all {len(trials):,} methods")
        headline = f"{where}, nothing was saved: {which} searched at least as often as always retrieving."
        top = max(trials, key=lambda trial: trial.accuracy.difference)
        equals = sum(math.isclose(t.accuracy.difference, top.accuracy.difference, abs_tol=1e-9) for t in trials)
        lead = f"One of {equals:,} that tie for the best result" if equals > 1 else "The best result"
        named = f"{lead} is {'' if equals > 1 else 'that of '}{_subject(top)}. " if len(trials) > 1 else ""
        return Finding("no saving", headline, gains or [named + _accuracy(top)])
    if (best := thriftiest(savers)) is None:
        mildest = max(savers, key=lambda trial: trial.accuracy.difference)
        detail = (
            f"The {'smallest loss' if len(savers) > 1 else 'only saving'} is that of {_subject(mildest)}, with "
            f"{_share(mildest.saved)} fewer retrievals: {in_points(mildest.accuracy)}; {stated(mildest.accuracy.p)}."
        )
        return Finding("no saving", f"{where}, no method saved retrievals without a measurable loss.", [detail, *gains])
    low, saving = best.accuracy.low, "the most retrievals" if len(trials) > 1 else "retrievals"
    if best.saved == 1:
        headline = f"{where}, {_subject(best)} never retrieved, at no measurable loss."
    else:
        headline = f"{where}, {_subject(best)} saves {saving} at no measurable loss: {_share(best.saved)} fewer."
    if low is not None and low < 0:
        headline += f" A loss of up to {-100 * low:.1f} points is not ruled out"
        headline += ", so it takes more questions to tell." if low < -WIDEST_CLEAR_LOSS else "."
    kind: Literal["unclear", "saving"] = "unclear" if (low or 0) < -WIDEST_CLEAR_LOSS else "saving"
    return Finding(kind, headline, [_accuracy(best), *_cautions(best, trials), *gains])


def _accuracy(trial: Trial) -> str:
    change = trial.accuracy
    text = f"Accuracy is {change.after:.1%}, against {change.before:.1%} when always retrieving: {in_points(change)}."
    if withheld := trial.record.metrics.get("abstention_rate"):
        text += f" That also grades the {_share(withheld)} of answers that it withholds."
    return text


def _guarantees(trials: Sequence[Trial]) -> Iterator[str]:
    gates = [trial for trial in trials if trial.record.metrics.get("certified") is not None]
    if len(gates) > 1:
        full = sum(trial.record.metrics["certified"] == 1 for trial in gates)
        yield f'{full:,} of {len(gates):,} gates earned the guarantee that they asked for: see the table "Guarantees".'
    elif gates:
        yield f"The {_name(gates[0])} asked for a guarantee. {guarantee(gates[0].record.metrics)}"


def _share(saved: float) -> str:
    return f"{saved:.0%}" if 0.01 <= saved <= 0.99 or saved == 1 else f"{saved:.1%}"


def _gains(trials: Sequence[Trial]) -> Iterator[str]:
    if ahead := [trial for trial in trials if trial.accuracy.verdict == "better"]:
        top = max(ahead, key=lambda trial: trial.accuracy.difference)
        yield (
            f"More accurate than always retrieving, beyond noise: {counted(len(ahead), 'run')}. The largest gain is "
            f"that of {_subject(top)}, {in_points(top.accuracy)}."
        )


def _cautions(best: Trial, trials: Sequence[Trial]) -> Iterator[str]:
    metrics, context = best.record.metrics, []
    if best.saved < 1 and (idle := sum(t.saved == 1 and not t.accuracy.measurable_loss for t in trials)):
        context.append(f"That leaves aside {counted(idle, 'run')} that never retrieved.")
    if best.saved < 1 and metrics.get("random_accuracy") is not None:
        standing = {1: "beats", 0: "is within noise of", -1: "is below"}[direction(metrics, "delta_random_accuracy")]
        context.append(
            f"By an uncorrected interval, it {standing} skipping as many questions at random "
            f"({metrics['random_accuracy']:.1%})."
        )
    if metrics.get("lmc") is not None:
        context.append(f"It calls the model {metrics['lmc']:.1f} times a question, against once.")
    if len(trials) > 1:
        context.append(
            f"It was picked from {counted(len(trials), 'run')} on these same questions, which flatters it: confirm it "
            "on new ones."
        )
    if context:
        yield " ".join(context)
    reference = best.reference.accuracy
    always_helps = reference.difference > 0 and (reference.p < ALPHA or (reference.low or 0) > 0)
    # Where retrieval fixes as many answers as it breaks, a gate can still beat both references, and so need it.
    if best.saved < 1 and not always_helps and direction(metrics, "delta_accuracy") < 1:
        yield (
            f"Never retrieving ({reference.before:.1%}) shows no measurable loss either, so these questions can't show "
            "that retrieval is needed at all."
        )
