# Logistic regression on the standardised scores.
name: logreg
target: wrong  # the closed-book answer is wrong; or helps, or best
budget: null  # the highest retrieval rate, such as 0.5
folds: 5
