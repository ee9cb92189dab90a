"""The message catalogue: the English of findings and advice, in one module for each analysis."""
