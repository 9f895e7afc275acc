# BM25 on disk, for corpora too large for bm25. Title and text are separate fields.
name: tantivy
kind: tantivy
other_field_weight: 1.0  # score = better field + this x the other
drop_question_words: false  # who, what, when, where, why, which, how, does, is
drop_duplicates: false  # of passages with identical text, keep the best
max_length: 512  # only dense retrievers use it
