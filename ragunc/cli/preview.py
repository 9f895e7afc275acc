"""Prints a preview."""

import unicodedata

from ragunc.cli.grid import Grid
from ragunc.studies.reuse import PLANNING, reusing


def preview(grid: Grid) -> None:
    from ragunc.studies.preview import preview_lines
    from ragunc.studies.sharing import answer_sets

    if grid.sweeper:
        print(f"Cells in this sweep: {len(grid.configs):,}. The first:\n")
    for line in preview_lines(next(iter(grid.configs.values()))):
        print(_printable(line))
    if not grid.sweeper:
        return
    runs, further = 0, False
    prompts: dict[str, int] = {}
    with reusing(PLANNING):
        for _, cell in grid.cells():
            own = answer_sets(cell.config, cell.plan.identity)
            runs, further = runs + 1, further or len(cell.plan.work) > len(own)
            prompts |= own
    print(
        f"\nDistinct runs: {runs:,}. Prompts, each counted once however many runs share it: {sum(prompts.values()):,}."
    )
    if further:
        print("Samples, judges and the steps of end-to-end pipelines come on top.")


def _printable(text: str) -> str:
    """A control character in a user's file must not drive their terminal."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" and c not in "\n\t" else c for c in text)
