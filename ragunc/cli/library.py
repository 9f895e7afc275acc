"""The command line's overrides, from Python."""

import shlex
from collections.abc import Sequence

from ragunc.cli.compose import compose_config
from ragunc.experiment import Cell
from ragunc.results.folder import Run


def run_experiment(overrides: Sequence[str] | str = ()) -> Run:
    """One run, as `python -m ragunc.run` makes it. The result has `path`, `metrics`, `predictions`, `info`, `config`.

    Raises `UserError` for whatever the command line would refuse.
    """
    return Cell(compose_config(shlex.split(overrides) if isinstance(overrides, str) else overrides)).execute()
