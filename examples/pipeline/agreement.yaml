name: agreement
target: examples/pipeline/agreement.py:agreement  # from the folder that you run in
samples: 5
threshold: 0.5
