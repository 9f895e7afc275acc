# The question's own explanation, then those of two other questions (A1-O2 in Ozaki et al.).
name: gold_noise
kind: evidence
gold: true
distractors: 2
shuffle: false  # true puts the gold evidence at a random place among the distractors
mask_answer: false  # true removes give-aways such as "Ans. is C"
max_length: 512  # only dense retrievers use it
