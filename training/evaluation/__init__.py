"""Scores of a bundle, or of any predictions."""
