defaults: [hf, _self_]
name: meta-llama/Llama-3.1-8B-Instruct
dtype: bfloat16
max_length: 8000
resources: {gpus: 1, memory_gb: 64, minutes: 720}
