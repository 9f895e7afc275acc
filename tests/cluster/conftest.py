"""A real SLURM of one node with four fake GPUs, and a real MLflow server."""

import os
import socket
import stat
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.servers import free_port, missing, program, serving, wait_for

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={home}/munge.sock,cred_expire=10
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=1
MaxArraySize=3
MinJobAge=900
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=16 RealMemory=128000 Gres=gpu:4
PartitionName=main Nodes=ALL Default=YES
PartitionName=light Nodes=ALL
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


class Slurm:
    def __call__(self, *command):
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    def jobs(self, name):
        """What the controller knows of each job of that name, finished ones too."""
        rows = self("scontrol", "--oneliner", "show", "job").splitlines()
        jobs = [dict(field.split("=", 1) for field in row.split() if "=" in field) for row in rows]
        return [job for job in jobs if job.get("JobName") == name]


@pytest.fixture(scope="session")
def slurm():
    tools = {name: program(name) for name in ("slurmctld", "slurmd", "munged", "mungekey")}
    host = socket.gethostname().partition(".")[0]
    if os.geteuid():
        missing("SLURM's daemons and fake GPUs need root")
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        missing("SLURM's daemons listen on the host name's address, which is not loopback here")
    ask = Slurm()
    # Not under pytest's own folder, since munge wants every parent to be searchable by all.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch, ExitStack() as running:
        home = Path(folder)
        home.chmod(0o755)
        for name in ("state", "spool"):
            (home / name).mkdir()
        for card in range(4):
            os.mknod(home / f"gpu{card}", 0o666 | stat.S_IFCHR, os.makedev(1, 3))
        (home / "gres.conf").write_text(f"Name=gpu File={home}/gpu[0-3]\n")
        (home / "slurm.conf").write_text(SLURM_CONF.format(home=home, host=host, ports=[free_port(), free_port()]))
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        subprocess.run([tools["mungekey"], "--create", f"--keyfile={home}/key"], check=True)
        munge = [f"--{option}={home}/munge.{end}" for option, end in (("socket", "sock"), ("pid-file", "pid"))]
        daemons = {
            "munged": (
                ["-F", f"--key-file={home}/key", f"--seed-file={home}/seed", *munge],
                (home / "munge.sock").exists,
            ),
            "slurmctld": (["-D"], lambda: True),
            "slurmd": (["-D"], lambda: ask("sinfo", "-h", "-o", "%t") == "idle"),
        }
        for name, (options, ready) in daemons.items():
            running.enter_context(serving([tools[name], *options], home / f"{name}.log", ready))
        try:
            yield ask
        finally:
            # A job step outlives its daemon.
            ask("scancel", "--user=root")
            wait_for(lambda: not ask("squeue", "-h"), "an empty queue")


def mlflow_command(verb, port, *options):
    command = [sys.executable, "-m", "mlflow", verb, "--host=127.0.0.1", f"--port={port}", "--workers=1", *options]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return command, {**os.environ, **quiet}


@pytest.fixture
def mlflow_serving(tmp_path):
    """Starts `mlflow server` or `mlflow ui`, and gives its address."""
    with ExitStack() as running:

        def start(verb, *options):
            port = free_port()
            command, environment = mlflow_command(verb, port, *options)
            address = f"http://127.0.0.1:{port}"
            log = tmp_path / f"mlflow-{verb}.log"
            running.enter_context(
                serving(command, log, lambda: urlopen(f"{address}/health").read(), cwd=tmp_path, env=environment)
            )
            return address

        yield start
