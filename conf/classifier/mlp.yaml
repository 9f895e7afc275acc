# A multi-layer perceptron.
name: mlp
hidden_layers: [64, 64]
folds: 5
