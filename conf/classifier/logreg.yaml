# Logistic regression on the standardised scores.
name: logreg
folds: 5
