"""The web application under `serve`: it authenticates a request, authorizes it, and calls a service."""
