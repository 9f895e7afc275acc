"""The report's tables and figures on calibration, after Ozaki et al. There is a section for each set of questions."""

from collections.abc import Mapping, Sequence

from ragunc.files import slug
from ragunc.reporting.blocks import Block, Note, Section
from ragunc.reporting.calibration import figures, tables
from ragunc.reporting.calibration.models import Model, models_of
from ragunc.reporting.commands import command, quoted
from ragunc.reporting.comparisons import Effect
from ragunc.reporting.records import Record
from ragunc.reporting.wording import EVIDENCE, POSITIONS, grouped

_INTRODUCTION = (
    "A model is calibrated if it is right 70% of the times that it is 70% sure. Each run here scores the options of "
    "multiple-choice questions twice, closed-book and with retrieved passages, to see whether retrieval makes the "
    "model's confidence more or less trustworthy. Higher accuracy is better; lower ECE, ACE and Brier are better."
)


def sections(records: Sequence[Record], effects: Sequence[Effect], sets: Mapping[str, str]) -> list[Section]:
    ours = [record for record in records if record.study == "calibration"]
    if not ours:
        text = "No run asks whether retrieval changes calibration."
        return [Section("calibration", "Calibration", [_lacking(text, records, top_k="1,3")])]
    by_set, tested = grouped(ours, lambda record: record.questions), {effect.record: effect for effect in effects}
    stems = _stems({key: name for key, name in sets.items() if key in by_set})
    found = [
        Section(f"calibration_{stem}", f"Calibration on {sets[key]}", _blocks(models_of(by_set[key], tested), stem))
        for key, stem in stems.items()
    ]
    found[0].blocks.insert(0, Note(_INTRODUCTION))
    if not any("corpus" in record.labels for record in ours):
        text = "The tables by retriever, corpus and top-k need runs that search a corpus."
        found[-1].blocks.append(_lacking(text, ours, retriever="bm25,minilm", top_k="1,3"))
    if not any("position" in record.labels and "corpus" not in record.labels for record in ours):
        text = "The tables by position and evidence need runs that hand the model the right passage, noise, or both."
        grid = {"retriever": ",".join(EVIDENCE), "position": ",".join(POSITIONS)}
        found[-1].blocks.append(_lacking(text, ours, **grid))
    return found


def _blocks(models: Sequence[Model], stem: str) -> list[Block]:
    return [
        tables.overview(models, stem),
        *tables.by_retriever(models, stem),
        *tables.by_evidence(models, stem),
        *figures.reliability_diagrams(models, stem),
        *figures.accuracy_against_ece(models, stem),
        *tables.recalibration(models, stem),
    ]


def _stems(names: Mapping[str, str]) -> dict[str, str]:
    """The data set's name alone where that is enough, so that a paper's \\\\input outlives a change of `limit`."""
    short = {key: slug(name.rpartition(" (")[0]) or "questions" for key, name in names.items()}
    counts = grouped(short.values(), str.lower)
    return {key: stem if len(counts[stem.lower()]) == 1 else f"{stem}_{key[:6]}" for key, stem in short.items()}


def _lacking(text: str, records: Sequence[Record], **grid: str) -> Note:
    folder = {"output_dir": quoted(records[0].path.parent.parent)} if records else {}
    overrides = {"study": "calibration", **grid, **folder}
    return Note(f"{text} Add the overrides that name your model and data.", command(overrides))
