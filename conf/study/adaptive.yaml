# @package _global_
study: adaptive
