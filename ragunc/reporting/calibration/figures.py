"""Reliability diagrams, and accuracy against ECE."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ragunc.metrics import reliability
from ragunc.reporting.blocks import Figure
from ragunc.reporting.calibration.models import Model
from ragunc.reporting.comparisons import Effect
from ragunc.reporting.records import Record
from ragunc.reporting.style import COLOURS, MARKERS, new_figure
from ragunc.reporting.wording import EVIDENCE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

MOST_PANELS_OF_RUNS = 9
FEWEST_IN_A_LINE = 5
"""Questions in a bin, for it to be joined to its neighbours. Fewer would draw noise as a trend."""
_CLOSED_BOOK: dict[str, Any] = {"color": "black", "marker": "s", "linestyle": "--"}
_STAR: dict[str, Any] = {"color": "black", "marker": "*", "markersize": 12, "linestyle": ""}

Looks = dict[str, dict[str, Any]]


def reliability_diagrams(models: Sequence[Model], stem: str) -> Iterator[Figure]:
    bins = 20 if models[0].baseline.metrics["n"] >= 1000 else 10
    single = sum(len(model.effects) or 1 for model in models) <= MOST_PANELS_OF_RUNS
    note = f"Answers are sorted into {bins} bins by confidence. Below the diagonal, the model is overconfident. "
    if single:
        note += f"A mark's area follows its bin's count, and lines join bins of at least {FEWEST_IN_A_LINE} questions."
    else:
        note += f"Each thin line is one run. Bins of fewer than {FEWEST_IN_A_LINE} questions are left out."
    draw = partial(_panel_per_run if single else _panel_per_model, models, bins)
    yield Figure(f"reliability_{stem}", "Reliability: is the model right as often as it is sure?", draw, note)


def accuracy_against_ece(models: Sequence[Model], stem: str) -> Iterator[Figure]:
    if any(model.effects for model in models):
        note = (
            "Each mark is one run. Right of the star is more accurate than closed-book, and below it better "
            "calibrated. The grey cross spans the closed-book 95% intervals."
        )
        yield Figure(f"accuracy_ece_{stem}", "Accuracy against calibration error", partial(_scatter, models), note)


def _panel_per_run(models: Sequence[Model], bins: int) -> "Canvas":
    pairs: list[tuple[Model, Effect | None]] = [(model, effect) for model in models for effect in model.effects]
    pairs += [(model, None) for model in models if not model.effects]
    titles = [[model.name] * (len(models) > 1 or not e) + ([e.setting] if e else []) for model, e in pairs]
    figure, panels = _panels(titles, "Confidence", "Accuracy", shared=True)
    informed: dict[str, Any] = {"color": COLOURS[0], "marker": "o", "linestyle": "-"}
    for axes, (model, effect) in zip(panels, pairs, strict=True):
        _diagonal(axes)
        curves = [(model.baseline, model.prefix, _CLOSED_BOOK), *([(effect.record, "", informed)] if effect else [])]
        for record, prefix, look in curves:
            confidence, accuracy, counts = _points(record, prefix, bins)
            steady = counts >= FEWEST_IN_A_LINE
            axes.plot(confidence[steady], accuracy[steady], **_with(look, marker=""), linewidth=1.1)
            areas = 5 + 220 * counts / counts.sum()
            axes.scatter(confidence, accuracy, areas, look["color"], marker=look["marker"], linewidths=0, alpha=0.8)
    looks = {"Closed-book": _CLOSED_BOOK} | ({"With retrieval": informed} if any(m.effects for m in models) else {})
    return _with_legend(figure, looks)


def _panel_per_model(models: Sequence[Model], bins: int) -> "Canvas":
    figure, panels = _panels([[model.name] for model in models], "Confidence", "Accuracy", shared=True)
    looks = _looks(sorted({_source(effect) for model in models for effect in model.effects}))
    for axes, model in zip(panels, models, strict=True):
        _diagonal(axes)
        thin: dict[str, Any] = {"linewidth": 0.7, "markersize": 2.5, "alpha": 0.6}
        curves = [(effect.record, "", looks[_source(effect)] | thin) for effect in model.effects]
        for record, prefix, look in [*curves, (model.baseline, model.prefix, _with(_CLOSED_BOOK, markersize=4))]:
            confidence, accuracy, counts = _points(record, prefix, bins)
            axes.plot(confidence[counts >= FEWEST_IN_A_LINE], accuracy[counts >= FEWEST_IN_A_LINE], **look)
    return _with_legend(figure, {"Closed-book": _CLOSED_BOOK} | looks)


def _scatter(models: Sequence[Model]) -> "Canvas":
    effects = [effect for model in models for effect in model.effects]
    few = len(effects) <= MOST_PANELS_OF_RUNS
    names = {effect.record: effect.setting if few else _source(effect) for effect in effects}
    order = list(dict.fromkeys(names.values())) if few else sorted(set(names.values()))
    looks = {name: _with(look, linestyle="") for name, look in _looks(order).items()}
    figure, panels = _panels([[model.name] for model in models], "Accuracy", "ECE (lower is better)", shared=False)
    for axes, model in zip(panels, models, strict=True):
        accuracy, ece = model.closed_book("accuracy"), model.closed_book("ece")
        across, up = np.array([accuracy.low, accuracy.high], float), np.array([ece.low, ece.high], float)
        axes.plot(across, np.full(2, ece.value), np.full(2, accuracy.value), up, color="0.75", linewidth=1)
        for name, look in looks.items():
            own = [effect.record.metrics for effect in model.effects if names[effect.record] == name]
            x, y = ([metrics[key] for metrics in own] for key in ("accuracy", "ece"))
            axes.plot(x, y, **look, markersize=7 if few else 4.5, markeredgewidth=0, alpha=0.85)
        axes.plot(np.array([accuracy.value]), np.array([ece.value]), **_STAR)
        axes.set_ylim(bottom=0)
        axes.margins(x=0.08)
        axes.locator_params(nbins=5)
    return _with_legend(figure, {"Closed-book": _STAR} | looks)


def _panels(titles: Sequence[Sequence[str]], x: str, y: str, shared: bool) -> tuple["Canvas", list["Axes"]]:
    across = 2 if len(titles) == 4 else min(len(titles), 3)
    down = math.ceil(len(titles) / across)
    figure = new_figure(*((4.6, 3.9) if len(titles) == 1 else (3 * across + 0.3, 2.75 * down + 0.3)))
    panels = [figure.add_subplot(down, across, place + 1) for place in range(len(titles))]
    for place, (axes, lines) in enumerate(zip(panels, titles, strict=True)):
        axes.set_title("\n".join(textwrap.fill(line, 52 if across == 1 else 36) for line in lines))
        axes.set(xlabel=x if place + across >= len(titles) else "", ylabel="" if place % across else y)
        if shared:
            axes.set(xlim=(0, 1.03), ylim=(-0.04, 1.04), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
    return figure, panels


def _with_legend(figure: "Canvas", looks: Looks) -> "Canvas":
    from matplotlib.lines import Line2D

    names = [textwrap.fill(name, 60) for name in looks]
    widest = max(len(line) for name in names for line in name.splitlines())
    columns = max(1, min(len(names), int(figure.get_figwidth() / (0.6 + 0.07 * widest))))
    handles = [Line2D([], [], **look) for look in looks.values()]
    figure.legend(handles, names, loc="outside lower center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.19 * math.ceil(len(names) / columns))
    return figure


def _with(look: dict[str, Any], **changes: Any) -> dict[str, Any]:
    return look | changes


def _diagonal(axes: "Axes") -> None:
    axes.plot([0, 1], [0, 1], color="0.75", linewidth=1, zorder=0)


def _points(record: Record, prefix: str, bins: int) -> tuple[np.ndarray, ...]:
    table = record.arrow("predictions", f"{prefix}confidence", f"{prefix}correct")
    points = reliability(table[f"{prefix}confidence"].to_numpy(), table[f"{prefix}correct"].to_numpy(), bins)
    return tuple(values[points.counts > 0] for values in points)


def _source(effect: Effect) -> str:
    return EVIDENCE.get(effect.record.labels["retriever"], effect.record.labels["retriever"])


def _looks(names: Iterable[str]) -> Looks:
    """Black is kept for closed-book. Six colours and seven markers pair up in 42 ways before one repeats."""
    return {name: {"color": COLOURS[i % 6], "marker": MARKERS[i % len(MARKERS)]} for i, name in enumerate(names)}
