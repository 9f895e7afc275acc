# @package _global_
study: evaluate
