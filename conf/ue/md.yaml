# The Mahalanobis distance from the embeddings of half of the training questions.
defaults:
  - _base
  - _self_

name: md
target: ragunc.uncertainty.methods.internal:md
