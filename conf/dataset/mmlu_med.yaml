# MMLU's six medical subjects: 1,089 test questions.
defaults:
  - _base
  - _self_

name: mmlu_med
