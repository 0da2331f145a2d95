"""Validate a study, expand it into runs and compute their keys. Imports no torch."""
