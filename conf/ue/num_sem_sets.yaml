# The number of meanings among the samples.
defaults:
  - _base
  - _self_

name: num_sem_sets
target: ragunc.uncertainty.methods.consistency:num_sem_sets
