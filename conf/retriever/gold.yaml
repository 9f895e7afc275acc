# The question's own explanation (Ans1 in Ozaki et al.).
name: gold
kind: evidence
gold: true
distractors: 0
shuffle: false  # true puts the gold evidence at a random place among the distractors
mask_answer: false  # true removes give-aways such as "Ans. is C"
max_length: 512  # only dense retrievers use it
