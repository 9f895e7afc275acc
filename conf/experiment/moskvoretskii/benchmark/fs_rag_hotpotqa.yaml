# @package _global_
prompt:
  shots: 8
  instruction: Work out each answer one step at a time.
pipeline:
  max_tokens: 100
