"""A file per study: each wires the other parts together, and returns predictions and metrics."""
