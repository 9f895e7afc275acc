"""A sweep's runs as jobs. The submitting process stays, to order them and to mirror them into MLflow."""

import logging
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from ragunc.cluster.dispatch import Dispatcher, Ending, Task
from ragunc.cluster.queue import Queue
from ragunc.errors import UserError
from ragunc.experiment import Cell, NeedsModel, Outcome, Plan, Waiting
from ragunc.models.config import Resources
from ragunc.results import tracking
from ragunc.results.folder import Run, is_complete, runs_under

log = logging.getLogger(__name__)
_FILE_SYSTEM_SECONDS = 90
"""A network file system can remember for a minute that a folder was not there."""


def run_as_jobs(queue: Queue, plans: Sequence[Plan]) -> list[Outcome]:
    tasks, errors = {}, dict[Run, str | None]()
    for plan in plans:
        if not plan.found_complete():
            tasks[Task(plan.name, partial(_on_node, plan), plan.work, _resources(plan))] = plan
    log.info("Already complete: %d.%s", len(plans) - len(tasks), f" Job logs: {queue.folder}" if tasks else "")

    def ended(ending: Ending) -> None:
        plan = tasks[ending.task]
        errors[plan.run] = error = _settled(plan, ending)
        told = f"{Outcome(plan.run.path, error).status}: {plan.name}: {error}" if error else plan.name
        log.info("[%d/%d] %s", len(errors), len(tasks), told)
        tracking.try_mirror(plan.run, plan.config.output_dir, plan.config.tracking)

    if tasks:
        done = [name for output_dir in {plan.config.output_dir for plan in plans} for name in _work_done(output_dir)]
        Dispatcher(queue, list(tasks), done).run(ended)
    # For whatever an outage or an earlier submitter missed. Mirroring twice adds nothing.
    tracking.end_pauses()
    for plan in plans:
        tracking.try_mirror(plan.run, plan.config.output_dir, plan.config.tracking)
    return [Outcome(plan.run.path, errors.get(plan.run)) for plan in plans]


def _on_node(plan: Plan, *, cached_only: bool) -> str | NeedsModel | None:
    log.info(plan.name)
    try:
        cell = Cell(plan.config)
        if plan.config.grader.name == "file" and cell.plan.identity.get("grader") != plan.identity.get("grader"):
            return Waiting("Grades were entered while it was queued: run the same command again.")
        if cell.run != plan.run:
            raise UserError("Its input files or ragunc itself changed while it was queued: submit it again.")
    except Exception as error:
        plan.record_failure(str(error), traceback.format_exc())
        return str(error) or repr(error)
    try:
        return cell.attempt(cached_only=cached_only, on_node=True).error
    except NeedsModel as lack:
        return lack


def _settled(plan: Plan, ending: Ending) -> str | None:
    """A job that was killed may have finished some of its runs, and has recorded nothing for the others."""
    try:
        if ending.error and ending.log_tail is not None:
            plan.record_failure(ending.error, ending.log_tail)
        deadline = time.monotonic() + _FILE_SYSTEM_SECONDS
        while not is_complete(plan.run) and not ending.error and time.monotonic() < deadline:
            time.sleep(1)
            runs_under(plan.config.output_dir)  # Listing the parent has the file system look again.
        if is_complete(plan.run):
            return None
    except (OSError, UserError) as error:
        return ending.error or str(error)
    return ending.error or "Its job finished, but its folder is not here: put output_dir where all nodes see it."


def _resources(plan: Plan) -> Resources:
    config = plan.config
    models = [config.model, *([config.pipeline.verifier] if "verifier" in plan.labels else [])]
    each = [model.resources for model in models if model]
    return Resources(
        gpus=0 if config.device == "cpu" else sum(resources.gpus for resources in each),
        memory_gb=sum(resources.memory_gb for resources in each),
        minutes=max(resources.minutes for resources in each),
    )


def _work_done(output_dir: Path) -> Iterator[str]:
    for run in runs_under(output_dir):
        with suppress(UserError):  # Another sweep's damaged folder is no reason to stop this one.
            if is_complete(run):
                yield from run.info.get("model_work", ())
