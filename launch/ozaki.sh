#!/usr/bin/env bash
# Both experiments of Ozaki et al. on SLURM. Overrides are passed on:
#   launch/ozaki.sh cluster.partition=gpu model=phi35_mini
exec "$(dirname "$0")/sweep.sh" "ozaki_rq2 ozaki_rq1" "$@"
