defaults: [hf, _self_]
name: google/flan-t5-small
max_length: 1024
