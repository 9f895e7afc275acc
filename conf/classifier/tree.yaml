# A decision tree.
name: tree
max_depth: 3
folds: 5
