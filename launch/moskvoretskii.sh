#!/usr/bin/env bash
# The three experiments of Moskvoretskii et al. on SLURM. Overrides are passed on:
#   launch/moskvoretskii.sh cluster.partition=gpu dataset=nq,hotpotqa
exec "$(dirname "$0")/sweep.sh" "moskvoretskii_ue moskvoretskii_pipelines moskvoretskii_transfer" "$@"
