# MedQA-US with four options: the 1,273 test questions.
defaults:
  - _base
  - _self_

name: medqa
