# The mean entropy of the answer's tokens.
defaults:
  - _base
  - _self_

name: mean_entropy
target: ragunc.uncertainty.methods.logit:mean_entropy
