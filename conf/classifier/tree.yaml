# A decision tree.
name: tree
target: wrong  # the closed-book answer is wrong; or helps, or best
budget: null  # the highest retrieval rate, such as 0.5
max_depth: 3
folds: 5
