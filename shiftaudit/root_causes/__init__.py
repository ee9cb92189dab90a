"""Root causes with asymmetric Shapley values and additive models (Kelen et al. 2023)."""
