# Minus the log-probability that the model calls its own answer true.
defaults:
  - _base
  - _self_

name: p_true
target: ragunc.uncertainty.methods.logit:p_true
