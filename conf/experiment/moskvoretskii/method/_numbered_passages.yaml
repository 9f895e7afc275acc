# @package _global_
pipeline:
  prompt:
    open:
      passage: "[{number}] {text}"
      untitled_passage: "[{number}] {text}"
