"""The report's tables and figures on adaptive retrieval, numbered as in Moskvoretskii et al."""

from collections.abc import Sequence

from ragunc.reporting.blocks import Section
from ragunc.reporting.records import Record


def sections(records: Sequence[Record]) -> list[Section]:
    """Of the runs of `study=adaptive` and `study=evaluate` among `records`."""
    if not (ours := [record for record in records if record.study in ("adaptive", "evaluate")]):
        return []
    from ragunc.reporting.adaptive.layout import lay_out

    return lay_out(ours)
