# @package _global_
retriever:
  other_field_weight: 0.5
