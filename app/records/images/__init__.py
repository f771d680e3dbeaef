"""Images on record, and their original files."""
