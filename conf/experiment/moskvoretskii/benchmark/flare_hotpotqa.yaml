# @package _global_
defaults: [fs_rag_hotpotqa, _self_]
