"""Calibration and answer metrics as plain functions. Only the names in `__all__` are public."""

from ragunc.metrics.answers import exact_match, f1, in_accuracy
from ragunc.metrics.calibration import ace, ace_classwise, brier, ece, nll, reliability

__all__ = ["ace", "ace_classwise", "brier", "ece", "exact_match", "f1", "in_accuracy", "nll", "reliability"]
