"""The data of the question browser: gzipped JSON, a line for each run, within a budget of bytes.

A question or a passage is stored once, however many runs hold it. When not everything fits, each run gets a share of
the budget, which it spends evenly on the kinds of question that the browser filters by.
"""

import json
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from ragunc.data.records import LETTERS
from ragunc.metrics.inputs import Flags
from ragunc.metrics.self_knowledge import is_right
from ragunc.reporting.records import Record
from ragunc.reporting.wording import name_parts, natural_order

CONFIDENT = 0.8
LONGEST_TEXT = 3000
FEWEST_SHOWN = 10
OVERDRAFT = 6
"""How many shares a run may spend to show its fewest. The first run on a corpus pays for passages that others reuse."""
_ROWS_AT_ONCE = 25
_ANSWER = ("prediction", "correct", "grade", "confidence", "probs")
_COLUMNS: tuple[str, ...] = ("id", "question", "options", "label", "answers", "passage_ids", "retrieved", "abstained")
_COLUMNS += tuple(prefix + name for prefix in ("", "never_", "always_") for name in _ANSWER)


@dataclass(frozen=True)
class Browser:
    data: bytes
    shown: int
    total: int
    """Both count a question once for each run that answered it."""


def pack(records: Sequence[Record], sets: Mapping[str, str], budget: int) -> Browser:
    """Within `budget`, unless the runs' names alone exceed it."""
    aim = 0.97 * budget
    while len((browser := _packed(records, sets, aim)).data) > budget and browser.shown:
        aim *= 0.9 * budget / len(browser.data)
    return browser


def _packed(records: Sequence[Record], sets: Mapping[str, str], budget: float) -> Browser:
    stream, pool, parts = zlib.compressobj(wbits=31), _Pool(), []
    spent, raw, shown = 0, 0, 0
    # The smallest first, so that what they leave of their shares goes to those that need it.
    ordered = sorted(records, key=lambda record: (record.metrics["n"], sets[record.questions], natural_order(record)))
    for done, record in enumerate(ordered):
        kinds = _kinds(record)
        run: dict[str, Any] = {"set": sets[record.questions], "parts": name_parts(record), "folder": record.path.name}
        run |= {"study": record.study, "n": record.metrics["n"], "counts": {k: int(v.sum()) for k, v in kinds.items()}}
        share = (budget - spent) / (len(ordered) - done)
        # The compression so far turns the share into characters. Where that misleads, it is all done again.
        allowance, lines, pooled = share * (raw / spent if spent else 2), [_line({"run": run})], len(pool.numbers)
        size = 0
        for line in _rows(record, kinds, pool):
            if size + len(line) > allowance * (OVERDRAFT if len(lines) <= FEWEST_SHOWN else 1):
                pool.forget(pooled)
                break
            lines.append(line)
            size, pooled = size + len(line), len(pool.numbers)
        text = b"".join(lines)
        parts.append(stream.compress(text) + stream.flush(zlib.Z_SYNC_FLUSH))
        spent, raw, shown = spent + len(parts[-1]), raw + len(text), shown + len(lines) - 1
    data = b"".join(parts) + stream.flush()
    return Browser(data, shown, sum(record.metrics["n"] for record in records))


class _Pool:
    """Numbers questions and passages in the order in which they are first written."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}

    def number(self, item: dict[str, Any], new: list[dict[str, Any]]) -> int:
        if (key := repr(item)) not in self.numbers:
            self.numbers[key] = len(self.numbers)
            new.append(_trimmed(item))
        return self.numbers[key]

    def forget(self, beyond: int) -> None:
        while len(self.numbers) > beyond:
            self.numbers.popitem()


def _kinds(record: Record) -> dict[str, Flags]:
    """Only those that the run can have. Without a gate, answers made elsewhere are closed-book against RAG."""
    grades, table = record.grades(), record.arrow("predictions", "retrieved", "confidence")
    columns = {name: table[name].to_numpy() for name in table.column_names}
    kinds, final = dict[str, Flags](), grades[""]
    if "never_" in grades and ("always_" in grades or record.study == "calibration"):
        retrieved = columns.get("retrieved", True)
        informed = final if "retrieved" in columns else grades.get("always_", final)
        kinds |= {
            "fixed": retrieved & (informed > grades["never_"]),
            "broke": retrieved & (informed < grades["never_"]),
        }
    if "confidence" in columns:
        kinds["confident"] = ~is_right(final) & (columns["confidence"].astype(float) >= CONFIDENT)
    if "retrieved" in columns and "always_" in grades and not columns["retrieved"].all():
        kinds["missed"] = ~columns["retrieved"] & (grades["always_"] > final)
    return kinds


def _rows(record: Record, kinds: Mapping[str, Flags], pool: _Pool) -> Iterator[bytes]:
    table = record.arrow("predictions", *_COLUMNS)
    others = ~np.any([np.zeros(len(table), bool), *kinds.values()], axis=0)
    turns = zip_longest(*(np.flatnonzero(flags).tolist() for flags in (*kinds.values(), others)))
    order = list(dict.fromkeys(row for turn in turns for row in turn if row is not None))
    passages, traces = _Passages(record, pool), _trace_lines(record)
    for start in range(0, len(order), _ROWS_AT_ONCE):
        places = order[start : start + _ROWS_AT_ONCE]
        for place, cells in zip(places, table.take(places).to_pylist(), strict=True):
            new: list[dict[str, Any]] = []
            trace = _trace(traces, place, cells["id"])
            used = cells.get("passage_ids") or []
            searched = [name for step in trace.get("steps", []) for name in _passage_ids(step)]
            row = {
                "place": place,
                "question": pool.number(_question(cells), new),
                "kinds": [kind for kind, flags in kinds.items() if flags[place]],
                "retrieved": cells.get("retrieved"),
                "withheld": cells.get("abstained") or None,
                "used": len(set(used)),
                "passages": [passages.number(name, new) for name in dict.fromkeys([*used, *searched])],
                "answers": {p: _answer(cells, p) for p in ("", "never_", "always_") if f"{p}prediction" in cells},
                "steps": trace.get("steps"),
                "stopped": trace.get("stopped"),
            }
            yield _line({"new": new, "row": _trimmed(row)})


class _Passages:
    def __init__(self, record: Record, pool: _Pool) -> None:
        self.pool, self.numbers = pool, dict[str, int]()
        try:
            table = record.arrow("passages", "id", "title", "text")
            self.rows = {name: row for row, name in enumerate(table["id"].to_pylist())}
            self.columns = {key: table[key] for key in ("title", "text")}
        except (OSError, ValueError, KeyError):  # The page then says of each passage that its text is missing.
            self.rows = {}

    def number(self, name: str, new: list[dict[str, Any]]) -> int:
        if name not in self.numbers:
            row = self.rows.get(name)
            held = {} if row is None else {key: column[row].as_py() for key, column in self.columns.items()}
            self.numbers[name] = self.pool.number({"id": name, **held}, new)
        return self.numbers[name]


def _trace_lines(record: Record) -> list[bytes]:
    try:
        return (record.path / "traces.jsonl").read_bytes().split(b"\n")
    except OSError:
        return []


def _trace(lines: Sequence[bytes], place: int, name: str) -> dict[str, Any]:
    """Empty unless the line is whole and of this question, which the page says."""
    try:
        trace = json.loads(lines[place])
        return trace if trace["id"] == name and all(step.get("event") for step in trace["steps"]) else {}
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}


def _passage_ids(step: Mapping[str, Any]) -> list[str]:
    """A user's own pipeline may note anything under this name."""
    noted = step.get("passage_ids")
    return [name for name in noted if isinstance(name, str)] if isinstance(noted, list) else []


def _question(cells: Mapping[str, Any]) -> dict[str, Any]:
    options = cells.get("options")
    key = {"options": options, "key": LETTERS[cells["label"]]} if options else {"references": cells["answers"]}
    return {"id": cells["id"], "text": cells["question"], **key}


def _answer(cells: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {name: cells.get(prefix + name) for name in _ANSWER}


def _trimmed(value: Any) -> Any:
    """Without empty fields and spare digits, and with very long text cut where the reader can see it."""
    if isinstance(value, dict):
        return {key: _trimmed(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_trimmed(inner) for inner in value]
    if isinstance(value, float):
        return float(f"{value:.4g}") if math.isfinite(value) else None
    if isinstance(value, str) and len(value) > LONGEST_TEXT:
        return f"{value[:LONGEST_TEXT]}… [cut here; {len(value) - LONGEST_TEXT:,} more characters in the run folder]"
    return value


def _line(content: Mapping[str, Any]) -> bytes:
    return json.dumps(content, separators=(",", ":"), ensure_ascii=False).encode(errors="replace") + b"\n"
