# BM25 on an OpenSearch or Elasticsearch 7.17 server. Title and text are separate fields.
name: opensearch
kind: opensearch
url: ???  # http://HOST:9200; credentials come from OPENSEARCH_USER and OPENSEARCH_PASSWORD
other_field_weight: 1.0  # score = better field + this x the other
drop_question_words: false  # who, what, when, where, why, which, how, does, is
drop_duplicates: false  # of passages with identical text, keep the best
max_length: 512  # only dense retrievers use it
