# @package _global_
defaults: [tantivy_fs_rag, _self_]
