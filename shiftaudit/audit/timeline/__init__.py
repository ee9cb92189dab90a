"""Sequential monitoring of a dated log, and selection of the window to audit."""
