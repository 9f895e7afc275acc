# @package _global_
retriever:
  other_field_weight: 1.0
  drop_question_words: true
  drop_duplicates: true
