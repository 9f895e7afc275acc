"""A sweep's runs as jobs. The submitting process stays, to order them and to mirror them into MLflow."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from ragunc.cluster.dispatch import Dispatcher, Ending, Task
from ragunc.cluster.queues import Queue
from ragunc.config import RunConfig
from ragunc.errors import UserError
from ragunc.experiment import Cell, NeedsModel, Outcome, Plan
from ragunc.models.config import Resources
from ragunc.results import tracking
from ragunc.results.folder import Run, is_complete, runs_under

log = logging.getLogger(__name__)


def run_as_jobs(queue: Queue, plans: Sequence[Plan]) -> list[Outcome]:
    errors: dict[Run, str | None] = {plan.run: None for plan in plans}
    tasks = {}
    for plan in plans:
        if is_complete(plan.run):
            Cell(plan.config).execute()
        else:
            tasks[Task(plan.name, partial(_on_node, plan.config, plan.run), plan.work, _resources(plan))] = plan
    log.info("Already complete: %d. Job logs: %s", len(plans) - len(tasks), queue.folder.parent)
    done = [name for output_dir in {plan.config.output_dir for plan in plans} for name in _work_done(output_dir)]
    for number, ending in enumerate(Dispatcher(queue, list(tasks), done).endings(), 1):
        plan = tasks[ending.task]
        errors[plan.run] = error = _settled(plan, ending)
        log.info("[%d/%d] %s: %s", number, len(tasks), "Failed" if error else "Done", plan.name)
    return [Outcome(run.path, error) for run, error in errors.items()]


def _on_node(config: RunConfig, expected: Run, *, cached_only: bool) -> str | NeedsModel | None:
    try:
        cell = Cell(config)
    except UserError as error:
        return str(error)
    if cell.run != expected:
        return "Its input files or ragunc itself changed while it was queued: submit it again."
    log.info(cell.name)
    try:
        return cell.attempt(cached_only=cached_only, on_node=True).error
    except NeedsModel as lack:
        return lack


def _settled(plan: Plan, ending: Ending) -> str | None:
    """A job that was killed may have finished some of its runs, and has recorded nothing for the others."""
    error = None if is_complete(plan.run) else ending.error
    if error and (ending.log_tail is not None or not plan.run.path.exists()):
        plan.record_failure(error, ending.log_tail or "")
    # Also where the job could have reached a server itself: a node may be offline, and mirroring twice adds nothing.
    tracking.try_mirror(plan.run, plan.config.output_dir, plan.config.tracking)
    return error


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
