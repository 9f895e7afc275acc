"""Accuracy and calibration against closed-book: as a list, and in the two grids of Ozaki et al."""

from collections.abc import Callable, Iterator, Sequence

from ragunc.reporting.blocks import Number, Table
from ragunc.reporting.calibration.models import Model, marked, stored
from ragunc.reporting.comparisons import Effect
from ragunc.reporting.records import Record
from ragunc.reporting.wording import EVIDENCE, POSITIONS, grouped, joined, other_labels, source_name

Row = list[str | Number | None]

LONGEST_LIST = 12
"""Beyond this many runs the grids are easier to read, so they are shown and the list is folded."""
_TITLES = {"accuracy": "Accuracy", "ece": "ECE", "ace": "ACE", "brier": "Brier"}
_IN_GRIDS = ("accuracy", "ece", "ace")
_BY_TEST = "differs from closed-book by a paired test, corrected for all tests in this report"
_BY_INTERVAL = "differs from closed-book by its paired 95% interval, which is not corrected"


def overview(models: Sequence[Model], stem: str) -> Table:
    rows: list[Row] = []
    for model in models:
        closed = [model.closed_book(metric) for metric in _TITLES]
        rows.append([model.name, "closed-book", *closed, *_context(model.baseline, model.prefix)])
        for effect in model.effects:
            cells = [marked(effect, metric) for metric in _TITLES]
            rows.append([model.name, effect.setting, *cells, *_context(effect.record, "")])
    note = (
        f"With 95% intervals. A marked accuracy or Brier score {_BY_TEST}; a marked ECE or ACE {_BY_INTERVAL}. "
        "Confidence gap is mean confidence minus accuracy, so positive is overconfident. ECE floor is what a "
        "perfectly calibrated model would show on this few questions."
    )
    header = ["Model", "Retrieval", *_TITLES.values(), "Confidence gap", "ECE floor"]
    return Table(f"calibration_{stem}", "Accuracy and calibration", header, rows, note, folded=_many(models))


def by_retriever(models: Sequence[Model], stem: str) -> Iterator[Table]:
    searches = [effect.record.labels for model in models for effect in model.effects if _searches(effect.record)]
    lengths = sorted({each["max_length"] for each in searches if "max_length" in each}, key=int) or [""]
    columns = [(k, length) for k in sorted({each["top_k"] for each in searches}, key=int) for length in lengths]
    positioned = any(each["position"] != "pre_question" for each in searches)

    def row_of(record: Record) -> tuple[str, ...]:
        position = POSITIONS[record.labels["position"]] if positioned else ""
        return record.labels["retriever"], source_name(record, "corpus"), joined(position, _rest(record))

    def column_of(record: Record) -> list[tuple[str, str]]:
        labels = record.labels
        return [each for each in columns if each == (labels["top_k"], labels.get("max_length", each[1]))]

    header = ["Retriever", "Corpus", "Other settings"]
    header += [f"Top {k}" + (f", length {length}" if length else "") for k, length in columns]
    note = "Top is the number of passages retrieved."
    if lengths != [""]:
        note += " Length is the tokens that a dense retriever reads; a retriever without one stands under each."
    for metric in _IN_GRIDS if searches else ():
        rows = _grid(models, metric, _searches, row_of, lambda record: list(map(columns.index, column_of(record))))
        title = f"{_TITLES[metric]} by retriever, corpus and top-k"
        yield _table(f"retrievers_{metric}_{stem}", title, header, 3, rows, metric, note, models)


def by_evidence(models: Sequence[Model], stem: str) -> Iterator[Table]:
    given = {e.record.labels["retriever"] for model in models for e in model.effects if not _searches(e.record)}
    columns = [name for name in dict.fromkeys([*EVIDENCE, *sorted(given)]) if name in given]
    header = ["Position", "Other settings", *(EVIDENCE.get(name, name).capitalize() for name in columns)]
    note = "The model is handed its passages. Ozaki et al. call the right one Ans1, with noise A1-O2, and noise Oth3."
    for metric in _IN_GRIDS if given else ():
        rows = _grid(
            models,
            metric,
            lambda record: not _searches(record),
            lambda record: (POSITIONS[record.labels["position"]], _rest(record)),
            lambda record: [columns.index(record.labels["retriever"])],
        )
        title = f"{_TITLES[metric]} by position and evidence"
        yield _table(f"evidence_{metric}_{stem}", title, header, 2, rows, metric, note, models)


def recalibration(models: Sequence[Model], stem: str) -> Iterator[Table]:
    columns = {"ECE": "ece", "ECE, tempered": "tempered_ece", "ECE, recalibrated": "recalibrated_ece"}
    columns |= {"Accuracy": "accuracy", "Accuracy, recalibrated": "recalibrated_accuracy"}
    columns |= {"Brier": "brier", "Brier, recalibrated": "recalibrated_brier", "Temperature": "temperature"}
    columns |= {"Coverage asked": "conformal_level", "Coverage": "conformal_coverage", "Set size": "conformal_size"}
    rows: list[Row] = []
    for model in models:
        conditions = [
            ("closed-book", model.baseline, model.prefix),
            *((e.setting, e.record, "") for e in model.effects),
        ]
        rows += [
            [model.name, name, *(stored(record, prefix + key, _digits(key)) for key in columns.values())]
            for name, record, prefix in conditions
            if f"{prefix}recalibrated_ece" in record.metrics
        ]
    note = (
        "Can the confidence be repaired? Tempered softens or sharpens all probabilities by one temperature (above 1 "
        "softens); recalibrated also removes the model's bias towards some letters, which can change its answer. A "
        "conformal set holds as many options as it takes to include the right one as often as asked. No question's "
        "own label takes part in its repair. These figures are not tested against each other."
    )
    if rows:
        title, header = "Recalibration and conformal sets", ["Model", "Retrieval", *columns]
        yield Table(f"recalibration_{stem}", title, header, rows, note, folded=True)


def _grid(
    models: Sequence[Model],
    metric: str,
    belongs: Callable[[Record], bool],
    row_of: Callable[[Record], tuple[str, ...]],
    columns_of: Callable[[Record], list[int]],
) -> list[tuple[Model, tuple[str, ...], dict[int, Number]]]:
    rows = []
    for model in models:
        own: list[Effect] = [effect for effect in model.effects if belongs(effect.record)]
        for names, effects in grouped(own, lambda effect: row_of(effect.record)).items():
            cells = {column: marked(effect, metric) for effect in effects for column in columns_of(effect.record)}
            rows.append((model, names, cells))
    return rows


def _table(
    name: str,
    title: str,
    header: Sequence[str],
    named: int,
    grid: Sequence[tuple[Model, tuple[str, ...], dict[int, Number]]],
    metric: str,
    note: str,
    models: Sequence[Model],
) -> Table:
    """The first `named` of `header` are text. The last of those is left out if it is empty throughout."""
    figures = range(len(header) - named)
    kept = named if any(names[-1] for _, names, _ in grid) else named - 1
    rows: list[Row] = [
        [model.name, *names[:kept], *map(_bare, [model.closed_book(metric), *map(cells.get, figures)])]
        for model, names, cells in grid
    ]
    note += f" A marked figure {_BY_TEST if metric == 'accuracy' else _BY_INTERVAL}."
    note += " The table of accuracy and calibration has the intervals."
    columns = ["Model", *header[:kept], "Closed-book", *header[named:]]
    return Table(name, title, columns, rows, note, folded=metric == "ace" or not _many(models))


def _bare(cell: Number | None) -> Number | None:
    return cell and Number(cell.value, verdict=cell.verdict)


def _context(record: Record, prefix: str) -> Row:
    gap = stored(record, f"{prefix}confidence_gap")
    return [Number(gap.value, gap.low, gap.high, signed=True), stored(record, f"{prefix}ece_floor")]


def _searches(record: Record) -> bool:
    return "corpus" in record.labels


def _rest(record: Record) -> str:
    return joined(*other_labels(record), record.variant)


def _many(models: Sequence[Model]) -> bool:
    return sum(len(model.effects) for model in models) > LONGEST_LIST


def _digits(metric: str) -> int:
    return 2 if metric in ("temperature", "conformal_level", "conformal_size") else 3
