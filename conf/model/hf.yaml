# Any hub id or folder. The presets are this file with other values.
name: ???
revision: null
dtype: float32
quantization: null
max_length: null
chat_template: false
trust_remote_code: false
batch_tokens: null
resources:  # of a cluster job that loads it
  gpus: 1
  memory_gb: 32
  minutes: 240
