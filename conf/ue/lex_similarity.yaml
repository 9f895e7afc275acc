# Minus the mean ROUGE-L between samples.
defaults:
  - _base
  - _self_

name: lex_similarity
target: ragunc.uncertainty.methods.consistency:lex_similarity
