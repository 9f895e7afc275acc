defaults: [_base, _self_]
name: dissent
target: examples/estimator/dissent.py:dissent
ignore_case: true
