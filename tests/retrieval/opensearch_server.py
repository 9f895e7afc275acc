"""A real OpenSearch on loopback, for root and for ordinary users. It writes nothing into its installation."""

import os
import pwd
import shutil
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.servers import free_port, program, serving

# Its other modules, and the optimising compiler, only slow the start.
MODULES = ("analysis-common", "lang-painless", "transport-netty4")
JAVA_OPTIONS = ["-Xms384m", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-AlwaysPreTouch"]


@contextmanager
def opensearch_server():
    """Yields its URL."""
    installed = program("opensearch").resolve().parent.parent
    port = free_port()
    # Not under pytest's folder, which only its owner may enter.
    with TemporaryDirectory(prefix="opensearch-", dir="/tmp") as folder:
        home = Path(folder)
        _furnish(home, installed)
        environment = {"PATH": os.environ["PATH"], "OPENSEARCH_HOME": folder, "OPENSEARCH_TMPDIR": f"{folder}/tmp"}
        java = next(filter(Path.is_dir, [installed / "jdk", installed.parent.parent / "lib" / "jvm"]), None)
        environment["OPENSEARCH_JAVA_HOME"] = str(java or os.environ.get("JAVA_HOME", "/usr"))
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": 0,
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        command = [home / "bin" / "opensearch", *(f"-E{key}={value}" for key, value in settings.items())]
        with serving(command, home / "output.log", lambda: _is_ready(port), env=environment, **_account(home)):
            yield f"http://127.0.0.1:{port}"


def _furnish(home, installed):
    for name in ("logs", "plugins", "modules", "tmp"):
        (home / name).mkdir()
    for name in ("bin", "config", *(f"modules/{module}" for module in MODULES)):
        shutil.copytree(installed / name, home / name)
    for name in ("lib", "agent"):
        (home / name).symlink_to(installed / name)
    options = home / "config" / "jvm.options"
    kept = [line for line in options.read_text().splitlines() if "G1" not in line]
    options.write_text("\n".join([*kept, *JAVA_OPTIONS]) + "\n")


def _account(home):
    """OpenSearch refuses to run as root."""
    if os.geteuid():
        return {"cwd": home}
    nobody = pwd.getpwnam("nobody")
    for path in [home, *home.rglob("*")]:
        os.lchown(path, nobody.pw_uid, nobody.pw_gid)
    return {"cwd": home, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _is_ready(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request("GET", "/_cluster/health?wait_for_status=green")
    with connection.getresponse() as response:
        return response.status == 200
