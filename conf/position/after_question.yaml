# @package _global_
position: after_question
