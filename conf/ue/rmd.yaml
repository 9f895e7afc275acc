# MD, less the same distance from the embeddings of background texts.
defaults:
  - _base
  - _self_

name: rmd
target: ragunc.uncertainty.methods.internal:rmd
