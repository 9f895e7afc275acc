"""Every folder under `runs/` becomes either a record or an entry that says why it was set aside."""

import json
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import yaml

from ragunc.errors import UserError
from ragunc.reporting.differences import differing, result_keys, settings
from ragunc.reporting.records import Record
from ragunc.results.folder import FORMAT_VERSION, runs_under

Reason = Literal["failed", "damaged", "too new", "superseded"]

_STUDIES = ("calibration", "adaptive", "evaluate")
_GRID_AXES = {"top_k": "top_k", "max_length": "retriever.max_length", "position": "position"}
"""Labels, with their keys. A calibration grid invites comparison along them, so any other difference must show."""
# Ten times as fast as the pure-Python one, where PyYAML was built with it.
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class SetAside:
    folder: str
    reason: Reason
    detail: str


@dataclass(frozen=True)
class Runs:
    records: list[Record]
    set_aside: list[SetAside]


class _Unusable(Exception):
    def __init__(self, reason: Reason, detail: str) -> None:
        self.reason, self.detail = reason, detail


def load_runs(output_dir: Path) -> Runs:
    read, set_aside = [], []
    for folder in _folders(output_dir):
        try:
            read.append(_read(folder))
        except _Unusable as unusable:
            set_aside.append(SetAside(folder.name, unusable.reason, unusable.detail))
    records = []
    for record, newer in _successors(read):
        if newer:
            set_aside.append(SetAside(record.path.name, "superseded", _rerun(record, newer)))
        elif record.info["status"] == "failed":
            set_aside.append(SetAside(record.path.name, "failed", str(record.info.get("error") or "See its run.json.")))
        else:
            records.append(record)
    return Runs(_with_variants(sorted(records, key=lambda record: record.path.name)), set_aside)


def _folders(output_dir: Path) -> list[Path]:
    if found := runs_under(output_dir):
        return [run.path for run in found]
    for above in output_dir.absolute().parents[:2]:
        if output_dir.is_dir() and output_dir.absolute().is_relative_to(above / "runs"):
            raise UserError(f"output_dir names the folder that holds runs/: write output_dir={above}.")
    raise UserError(
        f"There are no runs in {output_dir / 'runs'}: give the output_dir that the runs were given, or make one with "
        "python -m ragunc.run."
    )


def _read(folder: Path) -> Record:
    part = "run.json"
    try:
        info = json.loads((folder / part).read_bytes())
        if info["format_version"] > FORMAT_VERSION or info["study"] not in _STUDIES:
            raise _Unusable("too new", "A later release wrote it: upgrade ragunc.")
        _require(info["status"] in ("complete", "failed") and isinstance(info["finished"], str))
        _require(all(isinstance(text, str) for text in (*info["labels"].values(), *info["warnings"])))
        _require("dataset" in info["labels"] and isinstance(info["identity"], dict))
        part = "config.yaml"
        config = yaml.load((folder / part).read_bytes(), _YAML_LOADER)
        _require(config["study"] == info["study"] and "seed" in config)
        if info["status"] == "failed":
            return Record(folder, info, config, {})
        part = "metrics.json"
        record = Record(folder, info, config, json.loads((folder / part).read_bytes()))
        _require(all(isinstance(value, int | float | None) for value in record.metrics.values()))
        _require(record.metrics["n"] > 0 and record.metrics["accuracy"] is not None)
        part = "predictions.parquet"
        _check_predictions(record)
        part = "outcomes.parquet"
        if record.has("outcomes"):
            record.arrow("outcomes")
        return record
    except PermissionError:
        raise _Unusable("damaged", f"No permission to read {part}: change its permissions.") from None
    except (OSError, ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError) as error:
        state = "missing" if isinstance(error, FileNotFoundError) else "unreadable or at odds with the other files"
        raise _Unusable("damaged", f"{part} is {state}: delete the folder and run its command again.") from None


def _check_predictions(record: Record) -> None:
    table = record.arrow("predictions")
    needed = ["prediction", "correct", *(["probs", "confidence"] if record.study == "calibration" else [])]
    prefixes = ["", *(prefix for prefix in ("never_", "always_") if f"{prefix}accuracy" in record.metrics)]
    if record.study == "calibration":
        _require({"model", "retriever"} <= record.labels.keys())
        _require(all(record.metrics[p + name] is not None for p in prefixes for name in ("ece", "ace", "brier")))
    _require(table.num_rows == record.metrics["n"] and bool(record.questions))
    # Results that contradict their own rows would put a wrong number on the page.
    grades = record.grades()
    _require(all(abs(grades[prefix].mean() - record.metrics[f"{prefix}accuracy"]) < 1e-6 for prefix in prefixes))
    _require(all(table[prefix + name].null_count == 0 for prefix in prefixes for name in needed))


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _successors(records: Sequence[Record]) -> list[tuple[Record, Record | None]]:
    """Each run, with the latest complete one that the same command made after it.

    One command has several folders when an input file, a model or ragunc itself changed in between.
    """
    current: dict[Any, list[tuple[Record, dict[str, str]]]] = defaultdict(list)
    paired = []
    for record in sorted(records, key=lambda record: (record.info["finished"], record.path.name), reverse=True):
        keys, alike = result_keys(record.config), current[_cell(record)]
        newer = next((other for other, theirs in alike if not differing([keys, theirs])), None)
        paired.append((record, newer))
        if newer is None and record.info["status"] == "complete":
            alike.append((record, keys))
    return paired


def _rerun(old: Record, new: Record) -> str:
    before, after = old.info["identity"], new.info["identity"]
    parts = [part for part in {**before, **after} if before.get(part) != after.get(part)]
    changed = ", ".join("ragunc's version of the study" if part == old.study else part for part in parts)
    cause = f" What changed: {changed}." if changed else " The two are copies of one run."
    return f"The same command later made {new.path.name}.{cause}"


def _with_variants(records: Sequence[Record]) -> list[Record]:
    """A key that tells twins apart is shown on all runs of their kind, so that a variant has one name everywhere."""
    configs = {record: result_keys(record.config) for record in records}
    twins = defaultdict(list)
    for record in records:
        twins[_cell(record, _GRID_AXES if record.study == "calibration" else ()), record.questions].append(record)
    telling: dict[str, set[Any]] = defaultdict(set)
    for alike in (alike for alike in twins.values() if len(alike) > 1):
        for key in differing([configs[record] for record in alike]):
            if not any(key == own and label in alike[0].labels for label, own in _GRID_AXES.items()):
                telling[key].add(_kind(alike[0], key))
    # One config for each value is all that is needed to tell look-alike values apart.
    values = [{key: value} for key in telling for value in {each[key] for each in configs.values() if key in each}]
    named = []
    for record in records:
        keys = [key for key in sorted(telling) if _kind(record, key) in telling[key]]
        named.append(replace(record, variant=settings(configs[record], keys, values)) if keys else record)
    return named


def _cell(record: Record, apart_from: Container[str] = ()) -> tuple[Any, ...]:
    return record.study, *sorted(label for label in record.labels.items() if label[0] not in apart_from)


def _kind(record: Record, key: str) -> tuple[str, str | None]:
    """`retriever.k1` concerns the runs with the same retriever, and `seed` all of the study."""
    return record.study, record.labels.get(key.partition(".")[0])
