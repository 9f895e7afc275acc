# One minus the mean entailment between samples.
defaults:
  - _base
  - _self_

name: deg_mat
target: ragunc.uncertainty.methods.consistency:deg_mat
