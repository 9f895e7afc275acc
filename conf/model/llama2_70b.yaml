defaults: [hf, _self_]
name: meta-llama/Llama-2-70b-chat-hf
dtype: float16
quantization: 4bit
max_length: 2048
resources: {gpus: 2, memory_gb: 160, minutes: 480}
