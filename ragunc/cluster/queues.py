"""Where jobs wait and run: SLURM, or processes of this machine."""

import getpass
import logging
import os
import shutil
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from ragunc.cluster.config import ClusterConfig
from ragunc.cluster.job import Job
from ragunc.errors import UserError
from ragunc.models.config import Resources

log = logging.getLogger(__name__)
_FOR_GPUS = {"gpus_per_node", "gres", "gpus_per_task", "cpus_per_gpu", "mem_per_gpu", "constraint"}
_ENDED = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED"}
_ENDED |= {"TIMEOUT"}
_WARNING_SECONDS = 30
"""Before a time limit. A job has nothing to save, and submitit's two minutes would end a short one as it starts."""


class Queue(ABC):
    def __init__(self, cluster: ClusterConfig, folder: Path, given: Mapping[str, Any]) -> None:
        """`given` holds the keys of hydra.launcher that the user set. They win over profile and preset."""
        self.cluster, self.given = cluster, dict(given)
        self.folder = Path(self.given.pop("submitit_folder", None) or folder / "%j")
        # A job's pickle holds its config, and so any password that is part of a URL.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    @abstractmethod
    def room(self, running: Sequence[Resources], wanted: Resources) -> bool:
        """Whether a further job may be submitted."""

    @abstractmethod
    def submit(self, jobs: Sequence[Job], resources: Resources) -> list[Any]: ...

    @abstractmethod
    def lost(self, jobs: Sequence[Any]) -> dict[str, str]:
        """The state, by id, of those that have ended for good. None of them had left a result."""


class LocalQueue(Queue):
    def room(self, running: Sequence[Resources], wanted: Resources) -> bool:
        # submitit gives every local job the same cards, and torch gives each every core.
        if wanted.gpus and any(other.gpus for other in running):
            return False
        return len(running) < min(self.cluster.max_jobs, max(2, (os.cpu_count() or 1) // self.cluster.cpus))

    def submit(self, jobs: Sequence[Job], resources: Resources) -> list[Any]:
        executor = submitit.LocalExecutor(self.folder, self.given.get("max_num_timeout", self.cluster.requeues))
        cards = [int(card) for card in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if card.isdigit()]
        gpus = resources.gpus and self.given.get("gpus_per_node", resources.gpus)
        executor.update_parameters(
            timeout_min=self.given.get("timeout_min", resources.minutes),
            gpus_per_node=min(gpus, len(cards)) if cards else gpus,
            visible_gpus=tuple(cards),
            stderr_to_stdout=True,
        )
        return [executor.submit(job) for job in jobs]

    def lost(self, jobs: Sequence[Any]) -> dict[str, str]:
        return {job.job_id: "killed" for job in jobs if job.done()}


class SlurmQueue(Queue):
    def __init__(self, cluster: ClusterConfig, folder: Path, given: Mapping[str, Any]) -> None:
        if not all(map(shutil.which, ("sbatch", "squeue", "srun"))):
            raise UserError(
                "This machine has no SLURM: run this on a login node, or use hydra/launcher=submitit_local."
            )
        if given.get("nodes", 1) > 1 or given.get("tasks_per_node", 1) > 1:
            raise UserError("A run is one process on one node: remove hydra.launcher.nodes and tasks_per_node.")
        super().__init__(cluster, folder, given)
        self._began = self._next_look = time.monotonic()
        self._ended: set[str] = set()

    def room(self, running: Sequence[Resources], wanted: Resources) -> bool:
        return len(running) < self.cluster.max_jobs

    def submit(self, jobs: Sequence[Job], resources: Resources) -> list[Any]:
        options = self.options(resources)
        executor = submitit.SlurmExecutor(self.folder, options.pop("max_num_timeout"))
        executor.update_parameters(**options)
        try:
            return executor.submit_array(jobs)
        except FailedJobError as error:
            reason = " ".join(str(error).replace("sbatch: error:", "").split())
            raise UserError(
                f"SLURM refused the jobs ({reason}): check the cluster profile and model.resources."
            ) from error

    def options(self, resources: Resources) -> dict[str, Any]:
        cluster = self.cluster
        card = f"{cluster.gpu_type}:" if cluster.gpu_type else ""
        options = {
            "name": "ragunc",
            "partition": cluster.partition,
            "account": cluster.account,
            "qos": cluster.qos,
            "constraint": cluster.constraint,
            # --gres, because --gpus is refused by clusters that don't run the cons_tres selector.
            "gres": None if {"gpus_per_node", "gpus_per_task"} & set(self.given) else f"gpu:{card}{resources.gpus}",
            "cpus_per_task": None if "cpus_per_gpu" in self.given and resources.gpus else cluster.cpus,
            "mem_gb": resources.memory_gb,
            "timeout_min": resources.minutes,
            "max_num_timeout": cluster.requeues,
            "signal_delay_s": _WARNING_SECONDS,
            "array_parallelism": cluster.max_jobs,
            "setup": list(cluster.setup),
            **self.given,
            "additional_parameters": {**cluster.sbatch, **self.given.get("additional_parameters", {})},
            "stderr_to_stdout": True,
        }
        if not resources.gpus:
            options = {key: value for key, value in options.items() if key not in _FOR_GPUS}
            options["partition"] = cluster.cpu_partition or options["partition"]
        if {"mem_per_gpu", "mem_per_cpu"} & set(options):
            del options["mem_gb"]
        names = {"name": "job_name", "timeout_min": "time", "mem_gb": "mem", "tasks_per_node": "ntasks_per_node"}
        options["mem_gb"] = options.get("mem_gb") and f"{options['mem_gb']}GB"
        return {names.get(key, key): value for key, value in options.items() if value is not None}

    def lost(self, jobs: Sequence[Any]) -> dict[str, str]:
        """By squeue. submitit asks sacct, and so waits for ever on a cluster that keeps no accounts."""
        if (now := time.monotonic()) < self._next_look:
            return {}
        self._next_look = now + min(60, 2 + (now - self._began) / 20)
        line = [
            "squeue",
            "--noheader",
            "--array",
            "--all",
            "--states=all",
            f"--user={getpass.getuser()}",
            "-o",
            "%i %T",
        ]
        listed = subprocess.run(line, capture_output=True, text=True)
        if listed.returncode:
            log.warning("squeue failed (%s): asking again later.", " ".join(listed.stderr.split()))
            return {}
        known = dict(row.split()[:2] for row in listed.stdout.splitlines() if " " in row)
        states = {job.job_id: known.get(job.job_id, "gone") for job in jobs}
        ended = {name for name, state in states.items() if state in _ENDED or name not in known}
        # Twice in a row: a requeued job passes through these states, and a result can be slow to cross a file system.
        twice, self._ended = ended & self._ended, ended
        return {name: states[name] for name in twice}
