# The samples' surprisal, weighted by their similarity.
defaults:
  - _base
  - _self_

name: sentence_sar
target: ragunc.uncertainty.methods.logit:sentence_sar
