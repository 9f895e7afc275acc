# @package _global_
defaults: [tantivy_ircot, _self_]
