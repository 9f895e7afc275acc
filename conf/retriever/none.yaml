# Closed book.
name: none
kind: none
max_length: 512  # only dense retrievers use it
