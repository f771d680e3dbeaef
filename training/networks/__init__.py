"""Torch modules and their losses. Nothing here knows of data or files."""
