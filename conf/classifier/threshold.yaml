# Retrieves when a single score reaches the cut that gave the most right answers in training.
name: threshold
folds: 5
