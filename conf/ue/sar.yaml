# The samples' surprisal, weighted by each token's relevance and by the samples' similarity.
defaults:
  - _base
  - _self_

name: sar
target: ragunc.uncertainty.methods.logit:sar
