from types import SimpleNamespace

import pytest

from ragunc.models import devices

MACHINE = 1000
UNLIMITED_V1 = 9223372036854771712
TREES = {
    "a SLURM job, version 2": (
        "0::/slurm/job_7/step_0/task_0\n",
        {
            "slurm/memory.max": 900,
            "slurm/job_7/memory.max": 300,
            "slurm/job_7/step_0/memory.max": 400,
            "slurm/job_7/step_0/task_0/memory.max": "max",
            "slurm/job_8/memory.max": 100,
        },
        300,
    ),
    "a SLURM job, version 1": (
        "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n1:name=systemd:/other\n0::/\n",
        {
            "memory/memory.limit_in_bytes": UNLIMITED_V1,
            "memory/other/memory.limit_in_bytes": 100,
            "memory/slurm/job_7/memory.limit_in_bytes": 300,
            "memory/slurm/job_7/step_0/memory.limit_in_bytes": UNLIMITED_V1,
        },
        300,
    ),
    "its own limit, under a name with a colon": ("0::/a:b\n", {"memory.max": 500, "a:b/memory.max": 200}, 200),
    "a container, version 2": ("0::/\n", {"memory.max": 500}, 500),
    "a container, version 1": ("4:hugetlb,memory:/docker/abc\n", {"memory/memory.limit_in_bytes": 500}, 500),
    "a limit above the machine's memory": ("0::/job\n", {"job/memory.max": 2000}, MACHINE),
    "no cgroups": (None, {}, MACHINE),
}


@pytest.mark.parametrize(("memberships", "limits", "expected"), TREES.values(), ids=TREES)
def test_cpu_memory_is_the_tightest_limit_above_this_process(tmp_path, monkeypatch, memberships, limits, expected):
    if memberships:
        (tmp_path / "own").write_text(memberships)
    for name, limit in limits.items():
        (path := tmp_path / "cgroup" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{limit}\n")
    monkeypatch.setattr(devices, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(devices, "_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(devices.psutil, "virtual_memory", lambda: SimpleNamespace(total=MACHINE))
    assert devices.memory_bytes("cpu") == expected
