# Minus the mean gap between the two largest logits. Not among the paper's methods.
defaults:
  - _base
  - _self_

name: margin
target: ragunc.uncertainty.methods.logit:margin
