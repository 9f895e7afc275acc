# Contriever: general-purpose, trained without labels.
name: contriever
kind: dense
query_encoder: facebook/contriever
passage_encoder: ${.query_encoder}
pooling: mean
normalize: false
metric: inner_product
join: sentence
max_length: 512
faiss_factory: Flat  # exact
faiss_parameters: ""
