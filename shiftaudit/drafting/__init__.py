"""A first graph, drafted from the data."""
