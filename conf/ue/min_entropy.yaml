# The lowest entropy among the answer's tokens.
defaults:
  - _base
  - _self_

name: min_entropy
target: ragunc.uncertainty.methods.logit:min_entropy
