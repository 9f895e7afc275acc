"""Turns uncertainty scores into decisions to retrieve. Works on a table of outcomes, and needs no model."""
