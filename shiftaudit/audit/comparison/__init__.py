"""Comparison of model versions on the same rows."""
