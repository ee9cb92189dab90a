"""A workspace's directory, its archive of records and their history."""
