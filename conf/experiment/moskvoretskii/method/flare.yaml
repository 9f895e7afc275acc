# @package _global_
defaults: [fs_rag, _self_]

pipeline:
  variant: paper
  threshold: 0.1  # usual in Su et al.; the value behind the paper's tables is unknown
