# Rowen, by the consistency of the model's answers with those of pipeline.verifier.
defaults: [_rowen, _self_]
name: rowen_cm
variant: cm
