"""The quality gate (DLIFS)."""
