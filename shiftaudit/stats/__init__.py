"""Metrics, estimates, graphs, Shapley values, features and boosting: what every method is built from."""
