"""Bytes to pixels, and the views that the networks see."""
