"""One run, or a sweep: equivalent cells run once, and one failure stops no other cell."""

import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ragunc.cli.grid import Grid, Overrides
from ragunc.errors import UserError
from ragunc.studies.reuse import PLANNING, RUNNING, reusing

if TYPE_CHECKING:
    from ragunc.experiment import Outcome, Plan

log = logging.getLogger(__name__)


def run(grid: Grid) -> None:
    # Imported only now, so that a wrong config is refused at once.
    from ragunc.cli.screen import show_next_steps, show_run, show_sweep
    from ragunc.experiment import Cell
    from ragunc.results.folder import Run

    config = next(iter(grid.configs.values()))
    if grid.sweeper is None:
        cell = Cell(config)
        log.info(cell.name)
        show_run(cell.execute())
        show_next_steps([cell.run], config)
        return

    outcomes = _outcomes(grid)
    if finished := [Run(outcome.folder) for outcome in outcomes if outcome.error is None]:
        show_sweep(finished)
        show_next_steps(finished, config)
    if unfinished := [outcome for outcome in outcomes if outcome.error is not None]:
        for outcome in unfinished:
            log.error("%s: %s: %s", outcome.status, outcome.folder.name, outcome.error)
        what = "failed" if any(outcome.status == "Failed" for outcome in unfinished) else "wait for grades"
        raise UserError(
            f"{len(unfinished)} of {len(outcomes)} runs {what}. The same command runs only what is missing."
        )


def _outcomes(grid: Grid) -> list["Outcome"]:
    queue = grid.queue()
    with reusing(PLANNING):
        plans = {overrides: cell.plan for overrides, cell in grid.cells()}
    log.info("Runs in this sweep: %d", len(plans))
    if queue:
        from ragunc.cluster.runs import run_as_jobs

        return run_as_jobs(queue, list(plans.values()))
    if grid.sweeper.config.hydra.launcher._target_.endswith(".BasicLauncher"):
        with reusing(RUNNING):
            return [_here(number, len(plans), plan) for number, plan in enumerate(plans.values(), 1)]
    return _by_launcher(grid.sweeper.launcher, plans)


def _here(number: int, count: int, plan: "Plan") -> "Outcome":
    from ragunc.experiment import Cell, Outcome
    from ragunc.results import tracking

    log.info("[%d/%d] %s", number, count, plan.name)
    with suppress(UserError, OSError):  # The attempt below meets the same fault, and reports it as this cell's.
        if plan.found_complete():
            tracking.try_mirror(plan.run, plan.config.output_dir, plan.config.tracking)
            return Outcome(plan.run.path)
    return Cell(plan.config).attempt()


def _by_launcher(launcher: Any, plans: dict[Overrides, "Plan"]) -> list["Outcome"]:
    from ragunc.results import tracking

    outcomes = [job.return_value for job in launcher.launch([list(cell) for cell in plans], initial_job_idx=0)]
    for plan in plans.values():
        tracking.try_mirror(plan.run, plan.config.output_dir, plan.config.tracking)
    return outcomes
