# @package _global_
pipeline:
  threshold: 0.5
  rewordings: 6
  passages: 1
  max_tokens:  # the published runs had no limits
    explanation: 512
    answer: 128
    rewording: 64
    translation: 256
    verdict: 64
  prompts:
    doubts: ["not", cannot, unknown, information]
