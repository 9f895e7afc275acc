"""What a report is made of. Every string here is plain text: each output format escapes it in its own way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import matplotlib.figure

Verdict = Literal["better", "worse"]


@dataclass(frozen=True)
class Number:
    """A table's cell. The page and LaTeX round it; the CSV keeps it whole, with its interval in columns beside it."""

    value: float | None
    """None where it is undefined."""
    low: float | None = None
    high: float | None = None
    digits: int = 3
    signed: bool = False
    verdict: Verdict | None = None
    """Against the table's reference, and only where the difference is more than noise."""
    p_value: bool = False
    """Whether one too small for its digits is shown as "<0.001" and not as zero."""


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its files, unique in the report."""
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Number | None]]
    """None where nothing was run."""
    note: str = ""
    folded: bool = False
    """Whether the page shows it only on a click, as suits a long table that few readers need."""


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    draw: Callable[[], "matplotlib.figure.Figure"]
    """Called once, when it is written, so that figures are in memory one at a time."""
    note: str = ""
    folded: bool = False


@dataclass(frozen=True)
class Note:
    text: str
    command: str = ""
    """For an analysis that lacks its inputs, the command that would supply them."""


Block = Table | Figure | Note


@dataclass
class Section:
    name: str
    title: str
    blocks: list[Block] = field(default_factory=list)


@dataclass(frozen=True)
class Finding:
    """What the page opens with: a sentence that can be read alone, and the figures behind it."""

    kind: Literal["better", "worse", "mixed", "within noise", "saving", "no saving", "unclear", "caution"]
    headline: str
    details: Sequence[str] = ()
