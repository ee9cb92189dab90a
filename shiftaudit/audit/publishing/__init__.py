"""Conversion of exact estimates to the sections of a record, under disclosure control."""
