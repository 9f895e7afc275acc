# A vote of the nearest training questions.
name: knn
target: wrong  # the closed-book answer is wrong; or helps, or best
budget: null  # the highest retrieval rate, such as 0.5
neighbours: 15
folds: 5
