"""Offline training, evaluation and export of model bundles."""
