"""Labels that censoring, chart review or treatment hides, replaced by doubly robust pseudo-outcomes."""
