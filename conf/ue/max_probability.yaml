# Minus the probability of the answer's least likely token.
defaults:
  - _base
  - _self_

name: max_probability
target: ragunc.uncertainty.methods.logit:max_probability
