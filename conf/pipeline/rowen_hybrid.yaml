# Rowen, by both kinds of consistency: across languages + alpha x across models.
defaults: [_rowen, _self_]
name: rowen_hybrid
variant: hybrid
alpha: 1.0
