"""Submits tasks as their turn comes, and waits for them. Each array holds jobs that ask for the same resources."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ragunc.cluster.job import Job
from ragunc.cluster.order import Order
from ragunc.cluster.queues import Queue
from ragunc.errors import UserError
from ragunc.experiment import NeedsModel
from ragunc.models.config import Resources

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    call: Callable[..., str | NeedsModel | None]
    """Runs on a node, with `cached_only`. Returns why it failed, if it did."""
    work: frozenset[str]
    resources: Resources


@dataclass(frozen=True)
class Ending:
    task: Task
    error: str | None = None
    log_tail: str | None = None
    """Only where the job ended without a word, so that the task can't have recorded anything itself."""


@dataclass(frozen=True)
class _Submitted:
    job: Any
    tasks: Sequence[Task]
    resources: Resources


class Dispatcher:
    def __init__(self, queue: Queue, tasks: Sequence[Task], done: Iterable[str] = ()) -> None:
        self.queue, self.order = queue, Order({task: task.work for task in tasks}, done)
        self._due: list[tuple[list[Task], bool]] = []
        self._running: list[_Submitted] = []
        self._refusal: UserError | None = None

    def endings(self) -> Iterator[Ending]:
        """If SLURM refuses a submission, the jobs that it has taken are still seen through."""
        try:
            self._submit()
            while self._running:
                time.sleep(0.5)
                yield from self._collect()
                self._submit()
        except KeyboardInterrupt:
            for submitted in self._running:
                submitted.job.cancel(check=False)
            raise
        if self._refusal:
            raise self._refusal

    def _submit(self) -> None:
        if self._refusal:
            return
        ready, cluster = list(self.order.ready()), self.queue.cluster
        self._due += [([task], True) for task, needs_model in ready if needs_model]
        cached = [task for task, needs_model in ready if not needs_model]
        self._due += [(bundle, False) for bundle in _pieces(cached, cluster.cpu_job.runs)]

        light = Resources(gpus=0, memory_gb=cluster.cpu_job.memory_gb, minutes=cluster.cpu_job.minutes)
        taken, classes, later = [submitted.resources for submitted in self._running], defaultdict(list), []
        for tasks, needs_model in self._due:
            resources = tasks[0].resources if needs_model else light
            if self.queue.room(taken, resources):
                taken.append(resources)
                classes[resources, needs_model].append(tasks)
            else:
                later.append((tasks, needs_model))
        self._due = later
        try:
            for (resources, needs_model), bundles in classes.items():
                for array in _pieces(bundles, cluster.array_limit):
                    self._submit_array(array, resources, needs_model)
        except UserError as refusal:
            self._refusal = refusal
            if self._running:
                log.error("%s Waiting for the jobs that it took.", refusal)

    def _submit_array(self, bundles: list[list[Task]], resources: Resources, needs_model: bool) -> None:
        calls = [[partial(task.call, cached_only=not needs_model) for task in tasks] for tasks in bundles]
        jobs = self.queue.submit([Job(each, self.queue.cluster.offline) for each in calls], resources)
        self._running += [_Submitted(job, tasks, resources) for job, tasks in zip(jobs, bundles, strict=True)]
        log.info(
            "Submitted %s: %s in %s, each with %s, %d GB and %d minutes",
            jobs[0].job_id.partition("_")[0],
            _count(sum(map(len, bundles)), "task"),
            _count(len(jobs), "job"),
            _count(resources.gpus, "GPU"),
            resources.memory_gb,
            resources.minutes,
        )

    def _collect(self) -> Iterator[Ending]:
        lost = self.queue.lost([each.job for each in self._running if not each.job.paths.result_pickle.exists()])
        for submitted in list(self._running):
            job = submitted.job
            if not (job.paths.result_pickle.exists() or job.job_id in lost):
                continue
            self._running.remove(submitted)
            results, log_tail = _results(job, len(submitted.tasks), lost.get(job.job_id))
            for task, result in zip(submitted.tasks, results, strict=True):
                if isinstance(result, NeedsModel):
                    self.order.lacked_replies(task)
                    continue
                (self.order.failed if result else self.order.finished)(task)
                yield Ending(task, result, log_tail)


def _results(job: Any, count: int, state: str | None) -> tuple[list[Any], str | None]:
    from submitit.core.utils import pickle_load

    job.paths.submitted_pickle.unlink(missing_ok=True)
    how, said = f"ended without a result ({state})", ""
    if job.paths.result_pickle.exists():
        outcome, said = pickle_load(job.paths.result_pickle)
        if outcome == "success":
            return list(said), None
        how = f"stopped ({said.strip().splitlines()[-1]})"
    elif job.paths.stdout.exists():
        said = job.paths.stdout.read_text(encoding="utf-8", errors="replace")[-4000:]
    remedy = "if it ran out of memory or time, ask for more, as with model.resources.memory_gb"
    return [f"job {job.job_id} {how}: see {job.paths.stdout}; {remedy}."] * count, said


def _pieces(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _count(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'s' * (number > 1)}"
