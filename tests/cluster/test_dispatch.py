"""What the submitting process does when things go wrong, with real local jobs."""

import os
import signal
from pathlib import Path

import pytest
from submitit.core.utils import UncompletedJobError

from ragunc.cluster import dispatch
from ragunc.cluster.config import ClusterConfig
from ragunc.cluster.dispatch import Dispatcher, Task
from ragunc.cluster.job import Job
from ragunc.cluster.local import LocalQueue
from ragunc.cluster.queue import Busy
from ragunc.experiment import Waiting
from ragunc.models.config import Resources
from tests.servers import wait_for


def task(name, call):
    return Task(name, call, frozenset(), Resources(gpus=0))


def test_a_task_that_kills_its_job_fails_alone_and_a_busy_queue_is_asked_again(tmp_path, monkeypatch):
    class Reluctant(LocalQueue):
        refusals = 2

        def submit(self, jobs, resources):
            self.refusals -= 1
            if self.refusals >= 0:
                raise Busy("Not now.")
            return super().submit(jobs, resources)

    monkeypatch.setattr(dispatch, "_RETRY_SECONDS", 0)
    tasks = [task("fatal", lambda **_: os.kill(os.getpid(), signal.SIGKILL)), task("sound", lambda **_: None)]
    endings = []
    Dispatcher(Reluctant(ClusterConfig(), tmp_path, {}), tasks).run(endings.append)
    errors = {ending.task.name: ending.error for ending in endings}
    assert errors["sound"] is None and "cluster.cpu_job" in errors["fatal"] and len(endings) == 2


def test_the_siblings_of_a_run_that_waits_for_grades_get_no_model(tmp_path):
    def waits(*, cached_only):
        return Waiting("from the cache" if cached_only else "with its model")

    tasks, endings = [Task(name, waits, frozenset({"answers"}), Resources(gpus=0)) for name in "abc"], []
    Dispatcher(LocalQueue(ClusterConfig(), tmp_path, {}), tasks).run(endings.append)
    assert [ending.error for ending in endings] == ["with its model", "from the cache", "from the cache"]
    assert all(isinstance(ending.error, Waiting) for ending in endings)


def test_an_interruption_cancels_the_jobs_and_removes_their_pickles(tmp_path):
    marker = str(tmp_path / "pid")

    def endless(**_):
        Path(marker).write_text(str(os.getpid()))
        signal.pause()

    def interrupt(ending):
        wait_for(lambda: Path(marker).read_text(), "the other job")
        raise KeyboardInterrupt

    queue = LocalQueue(ClusterConfig(cpu_job={"runs": 1}), tmp_path, {})
    with pytest.raises(KeyboardInterrupt):
        Dispatcher(queue, [task("endless", endless), task("quick", lambda **_: None)]).run(interrupt)
    status = Path(f"/proc/{Path(marker).read_text()}/status")
    wait_for(lambda: not status.exists() or "zombie" in status.read_text(), "the job's end")
    assert not list(tmp_path.rglob("*_submitted.pkl"))


def test_a_last_time_out_is_not_taken_for_a_fault_of_the_code_that_it_stops():
    def out_of_requeues(*_):
        raise UncompletedJobError("timed-out too many times")

    def forgiving():
        try:
            signal.raise_signal(signal.SIGUSR2)
        except Exception:
            return "a NaN, cached for good"

    before = signal.signal(signal.SIGUSR2, out_of_requeues)
    try:
        with pytest.raises(TimeoutError, match="too many times"):
            Job([forgiving], {})()
    finally:
        signal.signal(signal.SIGUSR2, before)
