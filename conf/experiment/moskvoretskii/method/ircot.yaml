# @package _global_
pipeline:
  passages: 6
  max_passages: 15
  max_sentences: 10
