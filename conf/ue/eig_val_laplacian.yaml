# A continuous count of meanings among the samples, from their entailment graph.
defaults:
  - _base
  - _self_

name: eig_val_laplacian
target: ragunc.uncertainty.methods.consistency:eig_val_laplacian
