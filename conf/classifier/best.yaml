# Whichever of the other classifiers does best in cross-validation on the training questions.
name: best
target: best  # or one alone: wrong, helps
budget: null  # the highest retrieval rate, such as 0.5
max_depth: 3
neighbours: 15
hidden_layers: [64, 64]
folds: 5
