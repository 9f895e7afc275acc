defaults: [hf, _self_]
name: google/flan-t5-base
max_length: 1024
resources: {gpus: 1, memory_gb: 16, minutes: 60}
