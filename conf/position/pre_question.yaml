# @package _global_
position: pre_question
