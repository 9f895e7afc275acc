# @package _global_
pipeline:
  prompt:
    demonstrations: hotpotqa
    shots: 8
    instruction: Work out each answer one step at a time.
  max_tokens: 100
