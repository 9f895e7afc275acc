defaults: [hf, _self_]
name: epfl-llm/meditron-70b
dtype: bfloat16
quantization: 4bit
max_length: 2048
resources: {gpus: 2, memory_gb: 160, minutes: 480}
