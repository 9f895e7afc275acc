# @package _global_
defaults: [fs_rag_hotpotqa, _self_]

pipeline:
  query_words: 35
