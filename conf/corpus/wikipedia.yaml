# DPR's Wikipedia: 21,015,324 passages of 100 words.
defaults:
  - _base
  - _self_

name: wikipedia
