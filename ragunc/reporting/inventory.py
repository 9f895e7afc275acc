"""The runs themselves: which can be compared, which raised alarms, and which were set aside."""

import re
from collections.abc import Iterator, Mapping, Sequence

from ragunc.reporting.blocks import Block, Finding, Note, Number, Section, Table
from ragunc.reporting.calibration.models import stored
from ragunc.reporting.differences import differing, result_keys, settings
from ragunc.reporting.loading import Runs
from ragunc.reporting.records import Record
from ragunc.reporting.wording import counted, dataset_name, grouped, listed, natural_order, run_name

MOST_DETAILS = 3
LONGEST_ERROR = 400


def cautions(runs: Runs, sets: Mapping[str, str]) -> Iterator[Finding]:
    if lost := [each for each in runs.set_aside if each.reason != "superseded"]:
        verbs = {"failed": "failed", "damaged": "could not be read", "too new": "came from a later release"}
        parts = [f"{counted(len(own), 'run')} {verbs[why]}" for why, own in grouped(lost, lambda e: e.reason).items()]
        causes = grouped(lost, lambda each: _cut(each.detail))
        details = [f"{cause} ({listed([each.folder for each in own], 1)})" for cause, own in causes.items()]
        headline = f"{listed(parts)}, so {'it is' if len(lost) == 1 else 'they are'} in no table or figure."
        yield Finding("caution", headline, _first(details))
    if alarmed := [record for record in runs.records if record.info["warnings"]]:
        raised = [(record, text) for record in alarmed for text in record.info["warnings"]]
        # Alarms that differ only in their counts are of one kind.
        kinds = grouped(raised, lambda pair: re.sub(r"\d[\d,.]*", "", pair[1]))
        details = []
        for (record, text), *more in sorted(kinds.values(), key=len, reverse=True):
            count = len({record, *(each for each, _ in more)})
            which = f"{count:,} runs, such as one on" if count > 1 else f"{run_name(record)}, on"
            details.append(f"{which} {sets[record.questions]}: “{_cut(text)}”")
        headline = f"{len(alarmed):,} of {counted(len(runs.records), 'run')} raised alarms that bear on their figures."
        yield Finding("caution", headline, _first(details))
    if dated := _dated(runs.records):
        headline = (
            f"{counted(len(dated), 'run')} came from an earlier version of ragunc's study than others here, so "
            "figures of the same name may differ in meaning: run the same commands again."
        )
        yield Finding("caution", headline, [listed([record.path.name for record in dated], MOST_DETAILS)])
    if splits := list(_splits(runs.records, sets)):
        yield Finding("caution", "Some runs on one data set answered different questions, so are kept apart.", splits)


def section(runs: Runs, sets: Mapping[str, str]) -> Section:
    records = sorted(runs.records, key=lambda record: (sets[record.questions], natural_order(record)))
    blocks: list[Block] = [
        Note(
            "Runs are compared only if they answered the very same questions: the same ids, texts and answer keys. "
            f"These runs cover {counted(len(sets), 'set')} of questions."
        ),
        *(Note(text) for text in _splits(records, sets)),
    ]
    if runs.set_aside:
        rows = [[each.reason, each.folder, _cut(each.detail)] for each in runs.set_aside]
        note = "None of these is in any other table or figure. A failed run's traceback is in its run.json."
        blocks.append(
            Table("runs_set_aside", "Runs that were set aside", ["Why", "Folder", "Detail"], sorted(rows), note)
        )
    else:
        blocks.append(Note("No run failed, and every folder could be read."))
    if alarms := [[sets[r.questions], run_name(r), text] for r in records for text in r.info["warnings"]]:
        note = "Signs that a run's figures may describe a fault in its set-up, and not what the model knows."
        blocks.append(Table("alarms", "Alarms", ["Questions", "Run", "Alarm"], alarms, note, folded=len(alarms) > 12))
    if records:
        header = ["Questions", "Run", "Accuracy", "Finished (UTC)", "Folder"]
        rows_of_runs = [_row(record, sets) for record in records]
        blocks.append(Table("runs", "Every run in this report", header, rows_of_runs, folded=len(records) > 12))
    return Section("runs", "Runs", blocks)


def _row(record: Record, sets: Mapping[str, str]) -> list[str | Number]:
    accuracy = stored(record, "accuracy")
    finished = record.info["finished"][:16].replace("T", " ")
    return [sets[record.questions], run_name(record), accuracy, finished, record.path.name]


def _dated(records: Sequence[Record]) -> list[Record]:
    versions = {record: record.info["identity"].get(record.study, 0) for record in records}
    latest = {study: max(map(versions.__getitem__, own)) for study, own in grouped(records, lambda r: r.study).items()}
    return [record for record in records if versions[record] < latest[record.study]]


def _splits(records: Sequence[Record], sets: Mapping[str, str]) -> Iterator[str]:
    """For each data set whose runs differ in their questions, why. Multiple-choice and open ones differ plainly."""
    for same_name in grouped(records, lambda record: (dataset_name(record), record.multiple_choice)).values():
        parts = list(grouped(same_name, lambda record: record.questions).values())
        if len(parts) == 1:
            continue
        configs = [result_keys(part[0].config) for part in parts]
        keys = [key for key in differing(configs) if key in ("limit", "study") or key.startswith("dataset.")]
        described = [
            f"{sets[part[0].questions]} has {counted(len(part), 'run')}"
            + (f", with {settings(config, keys, configs)}" if keys else "")
            for part, config in zip(parts, configs, strict=True)
        ]
        cause = "" if keys else " The data set's file changed between them."
        if "adaptive" in {config["study"] for config in configs} and "study" in keys and "dataset.path" not in keys:
            cause += " An adaptive run holds some questions back for training."
        yield f"{'; '.join(described)}.{cause} To compare them, run them on the same questions."


def _first(details: Sequence[str]) -> list[str]:
    more = len(details) - MOST_DETAILS
    return [*details[:MOST_DETAILS], *([f"And {more:,} more: see the section Runs."] if more > 0 else [])]


def _cut(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= LONGEST_ERROR else text[:LONGEST_ERROR] + "…"
