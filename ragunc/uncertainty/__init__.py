"""Statistics of a generation, turned into scores. Higher always means less certain."""
