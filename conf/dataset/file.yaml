# Your own questions: set dataset.path.
defaults:
  - _base
  - _self_

name: file
