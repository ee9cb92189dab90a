"""Prefect's and MLflow's server processes, and their authentication."""
