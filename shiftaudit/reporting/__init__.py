"""Records as pages and as text."""
