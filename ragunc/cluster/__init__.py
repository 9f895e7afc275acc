"""Sweeps as jobs, on SLURM or in processes of this machine, through submitit."""
