# Minus the mean probability of the answer's tokens.
defaults:
  - _base
  - _self_

name: mean_probability
target: ragunc.uncertainty.methods.logit:mean_probability
