"""The columns at which a shift starts, told from those that merely follow."""
