# @package _global_
defaults: [tantivy_adaptive_rag, _self_]
