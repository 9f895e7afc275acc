# MiniLM: small enough to encode a corpus on a CPU.
name: minilm
kind: dense
query_encoder: sentence-transformers/all-MiniLM-L6-v2
passage_encoder: ${.query_encoder}
pooling: mean
normalize: true
metric: inner_product
join: sentence
max_length: 512
faiss_factory: Flat  # exact
faiss_parameters: ""
