"""Checks of whether the labels and inputs can be trusted, before any update is fitted to them."""
