# Whichever of the other classifiers does best in cross-validation on the training questions.
name: best
max_depth: 3
neighbours: 15
hidden_layers: [64, 64]
folds: 5
