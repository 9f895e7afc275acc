# Skips as many retrievals as it can while, with this confidence, expected accuracy on questions like the training
# ones is at most the tolerance below that of always retrieving.
name: certified
tolerance: 0.02
confidence: 0.9
target: wrong  # for combining several scores; or helps, or best
budget: null  # refused: it could only break the guarantee
folds: 5
