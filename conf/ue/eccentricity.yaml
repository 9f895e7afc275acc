# The spread of the samples in the spectral embedding of their entailment graph.
defaults:
  - _base
  - _self_

name: eccentricity
target: ragunc.uncertainty.methods.consistency:eccentricity
