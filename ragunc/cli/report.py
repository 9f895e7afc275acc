"""The report's command line. It has one key, so it needs no Hydra."""

import sys
from collections.abc import Sequence
from pathlib import Path

from ragunc.errors import UserError

_USAGE = """Usage: python -m ragunc.report [output_dir=DIR]

Reads the runs in DIR/runs (by default outputs/runs) and writes DIR/report/index.html, a page that can be sent on its
own. Beside it are each table as CSV and LaTeX, and each figure as PDF and PNG. docs/report.md says how to read it."""


def main() -> None:
    if {"-h", "--help"} & set(sys.argv[1:]):
        print(_USAGE)
    else:
        report(_output_dir(sys.argv[1:]))


def report(output_dir: Path) -> None:
    from ragunc.reporting.wording import counted
    from ragunc.reporting.writing import write_report

    written = write_report(output_dir)
    print(f"Report: {written.page}")
    contents = [counted(written.runs, "run"), counted(written.tables, "table"), counted(written.figures, "figure")]
    print(f"  {', '.join(contents)}. The page can be sent on its own; CSV, LaTeX, PDF and PNG files are beside it.")
    if written.set_aside:
        reasons = ", ".join(f"{count} {reason}" for reason, count in written.set_aside.items())
        print(f"  Left out, and listed under Runs: {reasons}.")
    if written.faults:
        details = written.page.with_name("faults.txt")
        raise UserError(f"The page lacks {counted(len(written.faults), 'part')}. {written.faults[0]} See {details}.")


def _output_dir(arguments: Sequence[str]) -> Path:
    given = "outputs"
    for argument in arguments:
        key, equals, given = argument.partition("=")
        if not equals and not argument.startswith("-"):
            raise UserError(f"Can't read '{argument}': write output_dir={argument}.")
        if key != "output_dir":
            raise UserError(f"Unknown key {key}: the report takes only output_dir=DIR, and covers every run in it.")
        if len(given) > 1 and given[0] == given[-1] and given[0] in "'\"":  # As Hydra wants a path with spaces.
            given = given[1:-1]
        if not given:
            raise UserError("output_dir is empty: name the folder that the runs were written to.")
    return Path(given).expanduser()
