#!/usr/bin/env bash
# Both experiments of Ozaki et al. Arguments are passed on, for example:
#   launch/ozaki.sh model=phi35_mini
#   launch/ozaki.sh hydra/launcher=submitit_slurm hydra.launcher.gpus_per_node=1 hydra.launcher.timeout_min=600
set -uo pipefail
python="${PYTHON:-$(dirname "$0")/../.venv/bin/python}"

status=0
for experiment in ozaki_rq2 ozaki_rq1; do
  "$python" -m ragunc.run -m "+experiment=$experiment" "$@" || status=$?
done
exit "$status"
