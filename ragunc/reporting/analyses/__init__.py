"""Sections 6 and 7 of Moskvoretskii et al., from stored runs alone. docs/analyses.md gives the procedures."""

from ragunc.reporting.analyses.section import sections

__all__ = ["sections"]
