# The 2,206 MedMCQA validation questions that have an explanation.
defaults:
  - _base
  - _self_

name: medmcqa_extract
