# A vote of the nearest training questions.
name: knn
neighbours: 15
folds: 5
