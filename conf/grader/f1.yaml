# Right if the answer shares enough words with a reference.
name: f1
threshold: 0.5
