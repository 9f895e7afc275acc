"""Answers the requests of many questions at once, from the cache where it can, and counts what they cost."""
