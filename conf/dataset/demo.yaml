# Model-written: 120 multiple-choice or 180 open questions. Not medical advice.
defaults:
  - _base
  - _self_

name: demo
