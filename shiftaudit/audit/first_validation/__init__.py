"""A model's validation on one table, with no source to compare with."""
