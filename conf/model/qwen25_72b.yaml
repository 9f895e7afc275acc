defaults: [hf, _self_]
name: Qwen/Qwen2.5-72B-Instruct
dtype: bfloat16
quantization: 4bit
max_length: 8000
