#!/usr/bin/env bash
# Sends experiments to SLURM from a login node: launch/sweep.sh "EXPERIMENT..." [overrides]
# Each is first downloaded and indexed, so that its jobs need no network. It waits for its jobs, so run it under tmux or
# nohup. The same command again submits only what is missing.
set -uo pipefail
trap 'exit 130' INT
python="${PYTHON:-$(dirname "$0")/../.venv/bin/python}"
experiments="${1:?name an experiment, such as ozaki_rq2}"
shift

status=0
for experiment in $experiments; do
  sweep=(-m "+experiment=$experiment" hydra/launcher=submitit_slurm cluster.offline=true "$@")
  { "$python" -m ragunc.index "${sweep[@]}" && "$python" -m ragunc.run "${sweep[@]}"; } || status=$?
done
exit "$status"
