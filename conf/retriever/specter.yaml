# SPECTER: trained on citations between scientific papers.
name: specter
kind: dense
query_encoder: allenai/specter
passage_encoder: ${.query_encoder}
pooling: cls
normalize: false
metric: l2
join: sep_token
max_length: 512
faiss_factory: Flat  # exact
faiss_parameters: ""
