# @package _global_
top_k: 3
