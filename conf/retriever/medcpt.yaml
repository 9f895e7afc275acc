# MedCPT: two encoders trained on PubMed searches.
name: medcpt
kind: dense
query_encoder: ncbi/MedCPT-Query-Encoder
passage_encoder: ncbi/MedCPT-Article-Encoder
pooling: cls
normalize: false
metric: inner_product
join: pair
max_length: 512
faiss_factory: Flat  # exact
faiss_parameters: ""
