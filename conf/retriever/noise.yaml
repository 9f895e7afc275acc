# The explanations of three other questions (Oth3 in Ozaki et al.).
name: noise
kind: evidence
gold: false
distractors: 3
shuffle: false  # true puts the gold evidence at a random place among the distractors
mask_answer: false  # true removes give-aways such as "Ans. is C"
max_length: 512  # only dense retrievers use it
