# @package _global_
defaults: [tantivy_flare, _self_]
