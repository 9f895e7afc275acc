# PubMedQA: the 500 test questions, asked without their abstracts.
defaults:
  - _base
  - _self_

name: pubmedqa
