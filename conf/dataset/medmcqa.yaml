# MedMCQA: the 4,183 validation questions.
defaults:
  - _base
  - _self_

name: medmcqa
