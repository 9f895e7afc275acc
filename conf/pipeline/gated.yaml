# Answers closed-book, and retrieves only where `classifier` distrusts the `ue` scores of that answer.
name: gated
