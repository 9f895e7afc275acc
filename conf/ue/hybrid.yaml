# The paper's other 26 methods, each a feature of one classifier.
defaults:
  - _base
  - _self_

name: hybrid
members:
  fisher_rao: ragunc.uncertainty.methods.logit:fisher_rao
  max_entropy: ragunc.uncertainty.methods.logit:max_entropy
  max_probability: ragunc.uncertainty.methods.logit:max_probability
  mean_cpmi: ragunc.uncertainty.methods.logit:mean_cpmi
  mean_entropy: ragunc.uncertainty.methods.logit:mean_entropy
  mean_pmi: ragunc.uncertainty.methods.logit:mean_pmi
  mean_probability: ragunc.uncertainty.methods.logit:mean_probability
  median_entropy: ragunc.uncertainty.methods.logit:median_entropy
  median_probability: ragunc.uncertainty.methods.logit:median_probability
  min_entropy: ragunc.uncertainty.methods.logit:min_entropy
  min_probability: ragunc.uncertainty.methods.logit:min_probability
  perplexity: ragunc.uncertainty.methods.logit:perplexity
  p_true: ragunc.uncertainty.methods.logit:p_true
  renyi_neg: ragunc.uncertainty.methods.logit:renyi_neg
  sar: ragunc.uncertainty.methods.logit:sar
  sentence_sar: ragunc.uncertainty.methods.logit:sentence_sar
  ccp: ragunc.uncertainty.methods.consistency:ccp
  deg_mat: ragunc.uncertainty.methods.consistency:deg_mat
  eccentricity: ragunc.uncertainty.methods.consistency:eccentricity
  eig_val_laplacian: ragunc.uncertainty.methods.consistency:eig_val_laplacian
  lex_similarity: ragunc.uncertainty.methods.consistency:lex_similarity
  num_sem_sets: ragunc.uncertainty.methods.consistency:num_sem_sets
  semantic_entropy: ragunc.uncertainty.methods.consistency:semantic_entropy
  md: ragunc.uncertainty.methods.internal:md
  rde: ragunc.uncertainty.methods.internal:rde
  rmd: ragunc.uncertainty.methods.internal:rmd
