# The median entropy of the answer's tokens.
defaults:
  - _base
  - _self_

name: median_entropy
target: ragunc.uncertainty.methods.logit:median_entropy
