# @package _global_
prompt:
  open:
    passage: "[{number}] {text}"
    untitled_passage: "[{number}] {text}"
