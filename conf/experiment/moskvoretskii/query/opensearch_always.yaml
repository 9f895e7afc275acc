# @package _global_
defaults: [tantivy_always, _self_]
