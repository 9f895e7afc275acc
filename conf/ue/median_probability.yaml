# Minus the median probability of the answer's tokens.
defaults:
  - _base
  - _self_

name: median_probability
target: ragunc.uncertainty.methods.logit:median_probability
