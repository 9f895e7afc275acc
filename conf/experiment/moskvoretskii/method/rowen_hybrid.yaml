# @package _global_
defaults: [rowen_cl, _self_]
