# @package _global_
study: calibration
