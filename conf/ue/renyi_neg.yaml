# How near each token's distribution is to the uniform one, by Renyi divergence.
defaults:
  - _base
  - _self_

name: renyi_neg
target: ragunc.uncertainty.methods.logit:renyi_neg
