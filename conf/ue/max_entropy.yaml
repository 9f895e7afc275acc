# The highest entropy among the answer's tokens.
defaults:
  - _base
  - _self_

name: max_entropy
target: ragunc.uncertainty.methods.logit:max_entropy
