# @package _global_
defaults: [_numbered_passages, _self_]

pipeline:
  prompt:
    demonstrations: 2wiki
    shots: 6
  passages: 3
  max_tokens: 64
