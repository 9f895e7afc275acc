# The entropy over the samples' meanings.
defaults:
  - _base
  - _self_

name: semantic_entropy
target: ragunc.uncertainty.methods.consistency:semantic_entropy
