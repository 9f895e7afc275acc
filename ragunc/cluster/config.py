"""The `cluster` group. It decides where runs are made and never what they find, so no run folder records it."""

from pydantic import Field, NonNegativeInt, PositiveInt, StrictBool

from ragunc.models.config import Resources
from ragunc.settings import Settings


class CpuJob(Settings):
    """For runs whose model replies are all cached. They take seconds, so a job makes several."""

    runs: PositiveInt = 20
    memory_gb: PositiveInt = 8
    minutes: PositiveInt = 60


class ClusterConfig(Settings):
    partition: str | None = None
    cpu_partition: str | None = None
    account: str | None = None
    qos: str | None = None
    cpu_qos: str | None = None
    constraint: str | None = None
    gpu_type: str | None = None
    cpus: PositiveInt = 4
    array_limit: PositiveInt = 1000
    max_jobs: PositiveInt = 1000
    requeues: NonNegativeInt = 3
    offline: bool = False
    setup: tuple[str, ...] = ()
    sbatch: dict[str, StrictBool | str] = Field(default_factory=dict)
    cpu_job: CpuJob = CpuJob()
    index_job: Resources = Resources(gpus=1, memory_gb=64, minutes=720)
