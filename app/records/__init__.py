"""SQLAlchemy tables and queries, and the image store."""
