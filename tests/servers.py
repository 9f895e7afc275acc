"""Real servers for tests, on loopback. A test skips where its server is not installed, and fails under .ci/run."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest


def missing(reason):
    (pytest.fail if os.environ.get("RAGUNC_TEST_STRICT") else pytest.skip)(reason)


def program(name):
    """`name` is looked for on PATH, and under the conda prefix that RAGUNC_TEST_SERVERS names."""
    prefix = os.environ.get("RAGUNC_TEST_SERVERS")
    folders = [f"{prefix}/bin", f"{prefix}/libexec/opensearch/bin"] if prefix else []
    found = shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"], "/usr/sbin"]))
    if not found:
        missing(f"{name} is not installed: .ci/servers shows how to install it")
    return Path(found)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=240):
    """The condition's first true value. A refused connection counts as not yet."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if value := condition():
                return value
        time.sleep(0.1)
    pytest.fail(f"gave up waiting for {what}")


@contextmanager
def serving(command, log, ready, **options):
    """Runs `command` until the block ends. The block starts once `ready()` is true."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, start_new_session=True, **options
        )

    def is_up():
        assert process.poll() is None, log.read_text(errors="replace")[-3000:]
        return ready()

    try:
        wait_for(is_up, command[0])
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
