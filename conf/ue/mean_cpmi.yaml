# Minus the mutual information of prompt and answer, counted only at tokens of high entropy.
defaults:
  - _base
  - _self_

name: mean_cpmi
target: ragunc.uncertainty.methods.logit:mean_cpmi
