"""Which rows are audited, with which columns, labels and scores."""
