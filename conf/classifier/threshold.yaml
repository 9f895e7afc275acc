# Retrieves when a single score reaches the cut that gave the most right answers in training.
name: threshold
budget: null  # the highest retrieval rate, such as 0.5
folds: 5
