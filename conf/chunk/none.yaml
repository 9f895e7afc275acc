# Passages stay whole.
size: null
overlap: 0
