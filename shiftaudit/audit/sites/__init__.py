"""Analyses across sites: transportability of models, and changes that sites share."""
