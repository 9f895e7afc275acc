# Rowen, by the consistency of answers in English and in Chinese.
defaults: [_rowen, _self_]
name: rowen_cl
variant: cl
