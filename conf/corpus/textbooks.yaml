# MedRAG's medical textbooks: 125,847 passages.
defaults:
  - _base
  - _self_

name: textbooks
