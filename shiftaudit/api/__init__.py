"""The library's public functions, and the types of their results."""
