# @package _global_
# Gives a cell the published values of its own pipeline, data set and retriever, however the sweep is narrowed.
# config.yaml reads this file, because Hydra has not yet chosen those three when it reads the experiment's own.
defaults:
  - _self_
  - optional /experiment/moskvoretskii/method: ${pipeline}
  - optional /experiment/moskvoretskii/benchmark: ${pipeline}_${dataset}
  - optional /experiment/moskvoretskii/query: ${retriever}_${pipeline}

prompt:
  shots: 15
