# @package _global_
defaults: [fs_rag, _self_]

pipeline:
  threshold: 1.0  # Su et al. used 0.6 to 1.5; the value behind the paper's tables is unknown
  query_words: 25
