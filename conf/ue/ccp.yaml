# Minus the probability of the answer's tokens among the alternatives that agree with or contradict them.
defaults:
  - _base
  - _self_

name: ccp
target: ragunc.uncertainty.methods.consistency:ccp
