"""The baseline outcome model, and how the scores are calibrated against it."""
