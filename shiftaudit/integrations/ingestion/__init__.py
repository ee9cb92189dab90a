"""Ingestion of a feed's rows into a versioned table."""
