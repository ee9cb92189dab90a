"""What wins the loss back: candidate remedies, each tried on held-out patients."""
