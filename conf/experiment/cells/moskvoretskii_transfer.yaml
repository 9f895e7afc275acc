# @package _global_
defaults: [moskvoretskii_pipelines, _self_]
