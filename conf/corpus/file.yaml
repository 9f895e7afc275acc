# Your own passages or documents: set corpus.path.
defaults:
  - _base
  - _self_

name: file
