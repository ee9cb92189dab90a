"""Disparities between groups of patients, as they stand in one sample."""
