"""The analyses of an audit. Each is a function from the context to its section of the record and its findings."""
