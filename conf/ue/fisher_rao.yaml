# How near each token's distribution is to the uniform one, by Fisher-Rao distance.
defaults:
  - _base
  - _self_

name: fisher_rao
target: ragunc.uncertainty.methods.logit:fisher_rao
