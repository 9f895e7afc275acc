# Minus the mean pointwise mutual information of the prompt and the answer's tokens.
defaults:
  - _base
  - _self_

name: mean_pmi
target: ragunc.uncertainty.methods.logit:mean_pmi
