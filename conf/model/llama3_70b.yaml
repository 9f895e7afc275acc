defaults: [hf, _self_]
name: meta-llama/Llama-3.1-70B
dtype: bfloat16
quantization: 4bit
max_length: 2048
resources: {gpus: 2, memory_gb: 160, minutes: 480}
