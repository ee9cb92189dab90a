"""MLflow: the tracking store, the model registry, and logging of records."""
