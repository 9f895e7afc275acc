"""Runs, question sets and figures in the words of a reader who has never seen a config."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import PurePath
from typing import TypeVar

from ragunc.reporting.blocks import Number, Table
from ragunc.reporting.records import Record

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

EVIDENCE = {"gold": "the right passage", "gold_noise": "the right passage and noise", "noise": "noise alone"}
POSITIONS = {
    "pre_question": "before the question",
    "after_question": "after the question",
    "after_choices": "after the options",
}
_POLICY = ("pipeline", "ue", "classifier", "scores", "fit_on", "verifier")
_WORDED = ("dataset", "model", "answers", "prompt", "retriever", "corpus", "top_k", "max_length", "position")


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def left_out(titles: Sequence[str], why: str) -> str:
    """With semicolons, since a method's title can hold a comma. Empty if there are none."""
    more = f"; and {len(titles) - 5:,} more" if len(titles) > 5 else ""
    return f"Left out, as they {why}: {'; '.join(titles[:5])}{more}." if titles else ""


def listed(names: Sequence[str], most: int = 4) -> str:
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def rounded(value: float | None, digits: int, signed: bool = False) -> str:
    """With a true minus sign, and never a negative zero."""
    if value is None or math.isnan(value):
        return "n/a"
    return f"{value:{'+' if signed else ''}z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def shown(cell: Number) -> tuple[str, str]:
    """The value, and its interval if it has one."""
    if cell.p_value and cell.value is not None and cell.value < 10**-cell.digits:
        return f"<{10**-cell.digits:.{cell.digits}f}", ""
    ends = [rounded(end, cell.digits, cell.signed) for end in (cell.low, cell.high)]
    return rounded(cell.value, cell.digits, cell.signed), "" if "n/a" in ends else f"[{ends[0]}, {ends[1]}]"


def source_name(record: Record, group: str) -> str:
    """Of its `dataset` or its `corpus`. A user's own goes by its file's name."""
    path = record.config.get(group, {}).get("path")
    return PurePath(path).name if record.labels[group] == "file" and path else record.labels[group]


def dataset_name(record: Record) -> str:
    return source_name(record, "dataset")


def question_sets(records: Sequence[Record]) -> dict[str, str]:
    """A name for each `Record.questions`, as in `medqa (n = 200)`, in the order of the names."""
    firsts = sorted(
        (dataset_name(runs[0]), -runs[0].metrics["n"], not runs[0].multiple_choice, key)
        for key, runs in grouped(records, lambda record: record.questions).items()
    )
    kinds = Counter(name for name, _ in {(name, is_open) for name, _, is_open, _ in firsts})
    alike, seen, names = Counter(first[:3] for first in firsts), Counter[object](), {}
    for name, size, is_open, key in firsts:
        seen[name, size, is_open] += 1
        kind = (", open" if is_open else ", multiple choice") if kinds[name] > 1 else ""
        number = f", set {seen[name, size, is_open]}" if alike[name, size, is_open] > 1 else ""
        names[key] = f"{name} (n = {-size:,}{kind}{number})"
    return names


def answerer(record: Record) -> str:
    labels = record.labels
    prompt = f" ({labels['prompt']} prompt)" if labels.get("prompt", "direct") != "direct" else ""
    return labels["model"] + prompt if "model" in labels else f"the answers in {labels.get('answers', 'files')}"


def retrieval(record: Record) -> str:
    """As in `bm25 over textbooks, top 3`. Empty for answers that were made elsewhere."""
    labels = record.labels
    if record.study != "evaluate" and labels.get("retriever", "none") == "none":
        words = ["closed-book"]
    else:
        source = EVIDENCE.get(labels.get("retriever", ""), labels.get("retriever", ""))
        words = [f"{source} over {source_name(record, 'corpus')}" if "corpus" in labels else source]
        words += [f"top {labels['top_k']}"] if "top_k" in labels else []
        words += [f"length {labels['max_length']}"] if "max_length" in labels else []
        if "position" in labels and ("corpus" not in labels or labels["position"] != "pre_question"):
            words.append(POSITIONS.get(labels["position"], labels["position"]))
    return ", ".join(filter(None, [*words, *other_labels(record)]))


def other_labels(record: Record) -> list[str]:
    rest = {key: value for key, value in record.labels.items() if key not in (*_WORDED, *_POLICY)}
    return [value if key in value else f"{key} {value}" for key, value in rest.items()]


def policy(record: Record) -> str:
    """What decides when to retrieve. Empty if nothing does."""
    labels = record.labels
    name = labels.get("pipeline", "")
    if "classifier" in labels:
        kind = "gate" if name in ("", "gated") else name
        source = f", from {labels['scores']}" if "scores" in labels else ""
        return f"{record.score_name} {kind} ({labels['classifier']}{source})"
    name = {"never": "never retrieve", "always": "always retrieve"}.get(name, name)
    name += f" fitted on {labels['fit_on']}" if "fit_on" in labels else ""
    return name + (f" with {labels['verifier']}" if "verifier" in labels else "")


def joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def name_parts(record: Record) -> list[str]:
    """All that tells a run from the others on its questions."""
    return list(filter(None, [answerer(record), retrieval(record), policy(record), record.variant]))


def run_name(record: Record) -> str:
    return " · ".join(name_parts(record))


def natural_order(record: Record) -> list[tuple[int, str]]:
    """Closed-book first, top 3 before top 15, and positions as they stand in the prompt."""
    ranks = {"none": -1} | {name: rank for rank, name in enumerate(POSITIONS)}
    keys = ("model", "answers", "retriever", "corpus", "top_k", "max_length", "position", *_POLICY)
    values = [record.labels.get(key, "") for key in keys]
    return [(int(v) if v.isdecimal() else ranks.get(v, 0), v.lower()) for v in (*values, record.variant)]


def text_columns(table: Table) -> list[bool]:
    """Which columns hold no number, and so are set flush left."""
    return [not any(isinstance(row[column], Number) for row in table.rows) for column in range(len(table.header))]
