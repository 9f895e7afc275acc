# BM25 in memory (bm25s), with English stop words and stemming.
name: bm25
kind: bm25
k1: 1.5
b: 0.75
max_length: 512  # only dense retrievers use it
