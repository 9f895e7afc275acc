# @package _global_
defaults: [tantivy_dragin, _self_]
