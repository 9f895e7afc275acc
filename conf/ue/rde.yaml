# A robust distance from the embeddings of half of the training questions, after kernel PCA.
defaults:
  - _base
  - _self_

name: rde
target: ragunc.uncertainty.methods.internal:rde
