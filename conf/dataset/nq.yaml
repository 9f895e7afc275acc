# Natural Questions: the 500 training and 500 test questions of Moskvoretskii et al.
defaults:
  - _base
  - _self_

name: nq
