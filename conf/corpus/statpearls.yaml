# StatPearls from NCBI, a passage per paragraph.
defaults:
  - _base
  - _self_

name: statpearls
