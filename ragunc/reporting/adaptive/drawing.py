"""What this part's figures share."""

import math
import textwrap
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ragunc.reporting.style import COLOURS, MARKERS, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GREY = "0.55"


def drawn_later(draw: Callable[..., "Figure"], *arguments: Any) -> Callable[[], "Figure"]:
    def later() -> "Figure":
        import matplotlib

        # Names come from users, and a dollar sign in one must not start a formula.
        with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
            return draw(*arguments)

    return later


def look(index: int) -> dict[str, Any]:
    """No two of the first 49 share both colour and marker."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[(index + index // len(COLOURS)) % len(MARKERS)]}


def panels(titles: Sequence[str], legend_entries: int) -> tuple["Figure", list["Axes"]]:
    across = 2 if len(titles) == 4 else min(len(titles), 3)
    down = math.ceil(len(titles) / across)
    width = max(6.5, 3.4 * across)
    figure = new_figure(width, (3.8 if across == 1 else 2.9) * down + 0.2 * legend_entries / _legend_columns(width))
    axes = [figure.add_subplot(down, across, place) for place in range(1, len(titles) + 1)]
    for each, title in zip(axes, titles, strict=True):
        each.set_title(wrapped(title, 40))
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def legend(figure: "Figure", entries: Sequence[tuple[str, dict[str, Any]]], **placing: Any) -> None:
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], **{"linestyle": "", **style}) for _, style in entries]
    labels = [wrapped(title, 34) for title, _ in entries]
    placing = {"loc": "outside lower center", "ncols": _legend_columns(figure.get_figwidth()), **placing}
    figure.legend(handles, labels, frameon=False, **placing)


def name_rows(axes: "Axes", names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), names)


def wrapped(text: str, width: int = 40) -> str:
    return textwrap.fill(text, width, break_on_hyphens=False)


def _legend_columns(width: float) -> int:
    return int(width / 2.1)
