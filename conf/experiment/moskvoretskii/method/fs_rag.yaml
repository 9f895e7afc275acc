# @package _global_
defaults: [_numbered_passages, _self_]

prompt:
  shots: 6
pipeline:
  passages: 3
  max_tokens: 64
