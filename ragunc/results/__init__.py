"""Run folders, which are the record, and their mirror in MLflow."""
