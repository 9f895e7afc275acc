# The mean negative log-probability of the answer's tokens, not exponentiated.
defaults:
  - _base
  - _self_

name: perplexity
target: ragunc.uncertainty.methods.logit:perplexity
