# Minus the probability of the answer's likeliest token.
defaults:
  - _base
  - _self_

name: min_probability
target: ragunc.uncertainty.methods.logit:min_probability
