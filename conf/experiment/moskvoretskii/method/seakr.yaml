# @package _global_
defaults: [_numbered_passages, _self_]

pipeline:
  prompt:
    shots: 10
  threshold: -6.0
  samples: 20
  single_hop_passages: 10
  passages: 3
  max_passages: 5
  max_steps: 7
  max_tokens: 100
