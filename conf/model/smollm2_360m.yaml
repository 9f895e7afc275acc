defaults: [hf, _self_]
name: HuggingFaceTB/SmolLM2-360M-Instruct
max_length: 2048
