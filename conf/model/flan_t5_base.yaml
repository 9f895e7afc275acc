defaults: [hf, _self_]
name: google/flan-t5-base
max_length: 1024
