"""A sweep: every cell is checked before any runs, equivalent cells run once, and one failure stops no other cell."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from ragunc.cli.compose import key_of, to_config
from ragunc.cli.job import Outcome, log_to_screen
from ragunc.config import RunConfig
from ragunc.errors import Incompatible, UserError

log = logging.getLogger(__name__)


def sweep(sweeper: Any, preset: Sequence[str], arguments: Sequence[str]) -> None:
    """`preset` holds an experiment's axes; an argument replaces the axis of the same name."""
    log_to_screen()
    configs = _validated(sweeper, _grid(sweeper, preset, arguments))

    from ragunc.cli.screen import show_next_steps, show_sweep
    from ragunc.experiment import Cell
    from ragunc.results.folder import Run

    distinct: dict[Run, tuple[str, ...]] = {}
    # By model, so that each is loaded once; otherwise in the order given.
    models = list(dict.fromkeys(config.model for config in configs.values()))
    for overrides, config in sorted(configs.items(), key=lambda cell: models.index(cell[1].model)):
        distinct.setdefault(Cell(config).run, overrides)
    repeats = len(configs) - len(distinct)
    log.info("Runs in this sweep: %d%s", len(distinct), f" ({repeats} more would repeat them)" if repeats else "")

    outcomes = _launched(sweeper.launcher, {run.path: overrides for run, overrides in distinct.items()})
    if finished := [Run(outcome.folder) for outcome in outcomes if outcome.error is None]:
        show_sweep(finished)
        show_next_steps(finished, next(iter(configs.values())))
    if failed := [outcome for outcome in outcomes if outcome.error is not None]:
        for outcome in failed:
            log.error("Failed: %s: %s", outcome.folder.name, outcome.error)
        raise UserError(f"{len(failed)} of {len(outcomes)} runs failed. The same command runs only what is missing.")


def _grid(sweeper: Any, preset: Sequence[str], arguments: Sequence[str]) -> list[tuple[str, ...]]:
    given = {key_of(argument).replace("top_k", "topk") for argument in arguments}
    lines = [*(axis for axis in preset if key_of(axis).replace("top_k", "topk") not in given), *arguments]
    axes = {}
    for override in OverridesParser.create(sweeper.hydra_context.config_loader).parse_overrides(lines):
        key = override.get_key_element()
        if not override.is_sweep_override():
            axes[key] = [str(override.input_line)]
        elif override.is_discrete_sweep():
            values = [value for value in override.sweep_string_iterator() if not value.startswith("_")]
            axes[key] = [f"{key}={value}" for value in values]
        else:
            raise UserError(f"{override.input_line} is not a list of values: list them, or use range().")
    if not all(axes.values()):
        raise UserError(f"{min(axes, key=lambda key: len(axes[key]))} is swept over no values: give it some.")
    return list(product(*axes.values()))


def _validated(sweeper: Any, grid: list[tuple[str, ...]]) -> dict[tuple[str, ...], RunConfig]:
    configs, skipped = {}, Counter[str]()
    # The cells nearest the first hold every value once, so a wrong one shows in seconds even in a large grid.
    for cell in sorted(grid, key=lambda cell: len(set(cell) - set(grid[0]))):
        try:
            composed = sweeper.hydra_context.config_loader.load_sweep_config(sweeper.config, list(cell))
            configs[cell] = to_config(composed, cell)
        except Incompatible as error:
            skipped[str(error)] += 1
    if not configs:
        raise UserError(next(iter(skipped)))
    for reason, count in skipped.items():
        log.warning("Cells left out: %d. %s", count, reason)
    return {cell: configs[cell] for cell in grid if cell in configs}


def _launched(launcher: Any, cells: dict[Path, tuple[str, ...]]) -> list[Outcome]:
    from ragunc.results.folder import Run, is_complete

    try:
        return [job.return_value for job in launcher.launch([list(cell) for cell in cells.values()], initial_job_idx=0)]
    except Exception as error:
        # A job that was killed leaves the launcher with no results at all, but the run folders tell.
        reason = f"not finished when the launcher stopped: {' '.join(str(error).split())[:200]}"
        return [Outcome(folder, None if is_complete(Run(folder)) else reason) for folder in cells]
