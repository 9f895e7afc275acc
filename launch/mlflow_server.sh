#!/usr/bin/env bash
# A tracking server for a cluster's jobs: launch/mlflow_server.sh FOLDER [options of mlflow server]
# Keep FOLDER on this machine's own disk. The server has no passwords, so it listens on loopback until you name an
# address that the nodes can reach:
#   launch/mlflow_server.sh /var/tmp/mlflow --host "$(hostname)" --allowed-hosts "$(hostname):5000"
set -euo pipefail
python="${PYTHON:-$(dirname "$0")/../.venv/bin/python}"
mkdir -p "${1:?name a folder for the store}"
folder="$(cd "$1" && pwd)"
shift

# Job execution would start nine processes that tracking does not use.
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
exec "$python" -m mlflow server --backend-store-uri "sqlite:///$folder/mlflow.db" \
  --artifacts-destination "$folder/artifacts" --host 127.0.0.1 --workers 1 "$@"
