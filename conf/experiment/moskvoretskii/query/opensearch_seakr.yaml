# @package _global_
defaults: [tantivy_seakr, _self_]
