# Where SLURM jobs go. Edit this file, or copy it and choose the copy with cluster=NAME.
partition: null
