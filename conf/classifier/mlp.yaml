# A multi-layer perceptron.
name: mlp
target: wrong  # the closed-book answer is wrong; or helps, or best
budget: null  # the highest retrieval rate, such as 0.5
hidden_layers: [64, 64]
folds: 5
