# 230 model-written passages. Not medical advice.
defaults:
  - _base
  - _self_

name: demo
